import java.io.IOException;
import java.io.OutputStream;

/** Runs Kafka with a properties file, after formatting its storage. It ends when its standard input does. */
public final class KafkaNode {
    private KafkaNode() {}

    public static void main(String[] arguments) {
        Thread watcher = new Thread(KafkaNode::haltAtEndOfInput);
        watcher.setDaemon(true);
        watcher.start();
        String[] format = {
            "format", "--ignore-formatted", "--config", arguments[0], "--cluster-id", "Y2FudGFiLXRlc3RzLTAwMQ",
            "--add-scram", "SCRAM-SHA-256=[name=ann,password=secret-256]",
            "--add-scram", "SCRAM-SHA-512=[name=ann,password=secret-512]",
        };
        if (kafka.tools.StorageTool.execute(format, System.out) != 0) {
            System.exit(1);
        }
        kafka.Kafka.main(arguments);
    }

    private static void haltAtEndOfInput() {
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (IOException error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }
}
