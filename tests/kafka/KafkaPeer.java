import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Kafka's own clients, as the tests' other end. Each line of input is a JSON request, and gets a line in answer. */
public final class KafkaPeer {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final String server;
    private final Admin admin;
    /** By their settings. */
    private final Map<JsonNode, KafkaProducer<byte[], byte[]>> producers = new HashMap<>();

    private KafkaPeer(String server) {
        this.server = server;
        this.admin = Admin.create(settings(JSON.createObjectNode()));
    }

    public static void main(String[] arguments) throws Exception {
        KafkaPeer peer = new KafkaPeer(arguments[0]);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            Object answer;
            try {
                answer = peer.answer(JSON.readTree(line));
            } catch (Exception error) {
                answer = Map.of("error", error.toString());
            }
            System.out.write(JSON.writeValueAsBytes(answer));
            System.out.println();
        }
        Runtime.getRuntime().halt(0);
    }

    private Object answer(JsonNode request) throws Exception {
        String topic = request.path("topic").asText();
        int count = request.path("partitions").asInt();
        switch (request.get("do").asText()) {
            case "create":
                NewTopic wanted = new NewTopic(topic, count, (short) 1).configs(strings(request.path("settings")));
                return admin.createTopics(List.of(wanted)).all().get();
            case "grow":
                return admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(count))).all().get();
            case "delete":
                return admin.deleteTopics(List.of(topic)).all().get();
            case "trim":
                RecordsToDelete before = RecordsToDelete.beforeOffset(request.get("offset").asLong());
                return admin.deleteRecords(Map.of(new TopicPartition(topic, 0), before)).all().get();
            case "permit":
                return permit(request);
            case "produce":
                return produce(topic, request);
            case "consume":
                return consume(topic);
            case "note":
                OffsetAndMetadata noted = new OffsetAndMetadata(0, request.get("note").asText());
                return admin.alterConsumerGroupOffsets(request.get("group").asText(), Map.of(new TopicPartition(topic, 0), noted)).all().get();
            case "lag":
                return lag(request.get("group").asText());
            default:
                throw new IllegalArgumentException("no such request");
        }
    }

    private Map<String, Object> settings(JsonNode more) {
        Map<String, Object> settings = new HashMap<>(strings(more));
        settings.put("bootstrap.servers", server);
        return settings;
    }

    private static Map<String, String> strings(JsonNode object) {
        Map<String, String> strings = new HashMap<>();
        object.properties().forEach(member -> strings.put(member.getKey(), member.getValue().asText()));
        return strings;
    }

    private Object permit(JsonNode request) throws Exception {
        ResourceType type = ResourceType.fromString(request.get("resource").asText());
        ResourcePattern names = new ResourcePattern(type, request.get("prefix").asText(), PatternType.PREFIXED);
        AclOperation operation = AclOperation.fromString(request.get("operation").asText());
        AccessControlEntry entry = new AccessControlEntry("User:" + request.get("user").asText(), "*", operation, AclPermissionType.ALLOW);
        return admin.createAcls(List.of(new AclBinding(names, entry))).all().get();
    }

    /** With a transactional id, `transaction` has any of the words begin, commit and abort. */
    private Object produce(String topic, JsonNode request) throws Exception {
        KafkaProducer<byte[], byte[]> producer = producers.computeIfAbsent(request.path("settings"), this::newProducer);
        String transaction = request.path("transaction").asText();
        if (transaction.contains("begin")) {
            producer.beginTransaction();
        }
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        for (JsonNode record : request.get("records")) {
            sent.add(producer.send(toRecord(topic, record)));
        }
        producer.flush();
        for (Future<RecordMetadata> each : sent) {
            each.get();
        }
        if (transaction.contains("commit")) {
            producer.commitTransaction();
        } else if (transaction.contains("abort")) {
            producer.abortTransaction();
        }
        return null;
    }

    private KafkaProducer<byte[], byte[]> newProducer(JsonNode more) {
        KafkaProducer<byte[], byte[]> producer = new KafkaProducer<>(settings(more), new ByteArraySerializer(), new ByteArraySerializer());
        if (more.has("transactional.id")) {
            producer.initTransactions();
        }
        return producer;
    }

    private static ProducerRecord<byte[], byte[]> toRecord(String topic, JsonNode record) {
        Integer partition = record.has("partition") ? record.get("partition").asInt() : null;
        Long time = record.has("time") ? record.get("time").asLong() : null;
        ProducerRecord<byte[], byte[]> made = new ProducerRecord<>(topic, partition, time, bytes(record.path("key")), bytes(record.path("value")));
        record.path("headers").properties().forEach(header -> made.headers().add(header.getKey(), bytes(header.getValue())));
        return made;
    }

    /** Text is UTF-8, and `{"hex": …}` is any bytes. */
    private static byte[] bytes(JsonNode node) {
        if (node.has("hex")) {
            return HexFormat.of().parseHex(node.get("hex").asText());
        }
        return node.isTextual() ? node.asText().getBytes(StandardCharsets.UTF_8) : null;
    }

    /** All that is committed. */
    private Object consume(String topic) {
        Map<String, Object> settings = settings(JSON.createObjectNode());
        settings.put("isolation.level", "read_committed");
        settings.put("fetch.max.wait.ms", "10");
        List<Map<String, Object>> found = new ArrayList<>();
        try (KafkaConsumer<String, String> consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            List<TopicPartition> partitions = consumer.partitionsFor(topic).stream().map(it -> new TopicPartition(topic, it.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                consumer.poll(Duration.ofMillis(20)).forEach(record -> found.add(describe(record)));
            }
        }
        return found;
    }

    private static Map<String, Object> describe(ConsumerRecord<String, String> record) {
        Map<String, String> headers = new HashMap<>();
        record.headers().forEach(header -> headers.put(header.key(), new String(header.value(), StandardCharsets.UTF_8)));
        Map<String, Object> described = new HashMap<>(Map.of("partition", record.partition(), "headers", headers));
        described.put("key", record.key());
        described.put("value", record.value());
        return described;
    }

    /** As kafka-consumer-groups.sh adds it up. Null if the group has no offsets. */
    private Long lag(String group) throws Exception {
        var committed = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        long lag = 0;
        for (var entry : committed.entrySet()) {
            TopicPartition partition = entry.getKey();
            long end = admin.listOffsets(Map.of(partition, OffsetSpec.latest())).partitionResult(partition).get().offset();
            lag += end - entry.getValue().offset();
        }
        return committed.isEmpty() ? null : lag;
    }
}
