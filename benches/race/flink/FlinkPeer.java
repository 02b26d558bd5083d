import java.io.File;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.PatternProcessFunction;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/**
 * The benchmark's rules in Flink CEP: {@code FlinkPeer WORKLOAD FILE LAST} prints the number of matches.
 *
 * <p>Flink gets what a careful user would give it: a streaming parser that builds only the fields
 * needed, a class that its own serializer handles, object reuse, and no checkpoints.
 */
public final class FlinkPeer {
  private static final int PARALLELISM = 2;
  private static final long PAYMENT_MILLIS = 900_001;
  private static final JsonFactory JSON = new JsonFactory();
  private static final LongAdder MATCHES = new LongAdder();

  /** The fields that the rules read. */
  public static final class Event {
    public String type;
    public String key;
    public long time;
    public long price;
    public long volume;

    public Event() {}
  }

  private FlinkPeer() {}

  private static Event decode(String line) throws IOException {
    Event event = new Event();
    try (JsonParser parser = JSON.createParser(line)) {
      parser.nextToken();
      for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
        switch (name) {
          case "type" -> event.type = parser.nextTextValue();
          case "user", "order_id", "symbol" -> event.key = parser.nextTextValue();
          case "time" -> event.time = parser.nextLongValue(0);
          case "price" -> event.price = parser.nextLongValue(0);
          case "volume" -> event.volume = parser.nextLongValue(0);
          default -> parser.nextToken();
        }
      }
    }
    return event;
  }

  private static SimpleCondition<Event> ofType(String type) {
    return SimpleCondition.of(event -> event.type.equals(type));
  }

  /** The price is above that of the match's first event, or below it. */
  private static final class PriceMoved extends IterativeCondition<Event> {
    private static final long serialVersionUID = 1;
    private final boolean up;

    PriceMoved(boolean up) {
      this.up = up;
    }

    @Override
    public boolean filter(Event event, Context<Event> context) throws Exception {
      long first = context.getEventsForPattern("first").iterator().next().price;
      return up ? event.price > first : event.price < first;
    }
  }

  /** Flink rings every timer when the file ends. Those that began too late to be due are left out. */
  private static final class Count extends PatternProcessFunction<Event, Long> {
    private static final long serialVersionUID = 1;
    private final long latestStart;

    Count(long latestStart) {
      this.latestStart = latestStart;
    }

    @Override
    public void processMatch(Map<String, List<Event>> match, Context context, Collector<Long> out) {
      MATCHES.add(match.get("first").get(0).time <= latestStart ? 1 : 0);
    }
  }

  private static Pattern<Event, Event> pattern(String workload) {
    Pattern<Event, Event> first = Pattern.begin("first");
    return switch (workload) {
      case "login" -> first.where(ofType("LoginFailed"))
          .followedBy("second").where(ofType("LoginFailed"))
          .followedBy("third").where(ofType("LoginFailed"))
          .followedBy("success").where(ofType("LoginOk"))
          .within(Duration.ofMillis(60_001));
      case "orders" -> first.where(ofType("OrderPlaced"))
          .notFollowedBy("payment").where(ofType("PaymentReceived"))
          .within(Duration.ofMillis(PAYMENT_MILLIS));
      case "ticks" -> first.where(SimpleCondition.of(event -> event.volume > 9_000))
          .followedBy("rise").where(new PriceMoved(true))
          .followedBy("fall").where(new PriceMoved(false))
          .within(Duration.ofMillis(10_001));
      default -> throw new IllegalArgumentException("no workload is called " + workload);
    };
  }

  public static void main(String[] arguments) throws Exception {
    Configuration settings = new Configuration();
    for (String host : List.of("rest.bind-address", "rest.address", "jobmanager.bind-host",
        "jobmanager.rpc.address", "taskmanager.bind-host", "taskmanager.host")) {
      settings.setString(host, "127.0.0.1");
    }
    settings.setString("pipeline.generic-types", "false");
    settings.setString("pipeline.object-reuse", "true");
    StreamExecutionEnvironment job = StreamExecutionEnvironment.createLocalEnvironment(PARALLELISM, settings);

    Path file = Path.fromLocalFile(new File(arguments[1]));
    FileSource<String> lines = FileSource.forRecordStreamFormat(new TextLineInputFormat(), file).build();
    WatermarkStrategy<Event> inOrder =
        WatermarkStrategy.<Event>forMonotonousTimestamps().withTimestampAssigner((event, unused) -> event.time);
    // One reader keeps the file's order; the matching runs in parallel.
    DataStream<Event> events = job.fromSource(lines, WatermarkStrategy.noWatermarks(), "lines").setParallelism(1)
        .map(FlinkPeer::decode).returns(Event.class).setParallelism(1)
        .assignTimestampsAndWatermarks(inOrder).setParallelism(1);

    long latestStart = arguments[0].equals("orders") ? Long.parseLong(arguments[2]) - PAYMENT_MILLIS : Long.MAX_VALUE;
    CEP.pattern(events.keyBy(event -> event.key, Types.STRING), pattern(arguments[0]))
        .inEventTime()
        .process(new Count(latestStart))
        .sinkTo(new DiscardingSink<>());
    job.execute();
    System.out.println(MATCHES.sum());
  }
}
