import com.espertech.esper.common.client.EPCompiled;
import com.espertech.esper.common.client.EventSender;
import com.espertech.esper.common.client.configuration.Configuration;
import com.espertech.esper.compiler.client.CompilerArguments;
import com.espertech.esper.compiler.client.EPCompilerProvider;
import com.espertech.esper.runtime.client.EPEventService;
import com.espertech.esper.runtime.client.EPRuntime;
import com.espertech.esper.runtime.client.EPRuntimeProvider;
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.atomic.LongAdder;

/**
 * The benchmark's rules in Esper: {@code EsperPeer WORKLOAD FILE} prints the number of matches.
 *
 * <p>Esper gets what a careful user would give it: a streaming parser on a thread of its own that
 * builds only the fields needed, the events' own time as its clock, and no locking.
 */
public final class EsperPeer {
  private static final int BATCH = 4096;

  /** The fields that the rules read. */
  public static final class Event {
    private String type;
    private String key;
    private long time;
    private long price;
    private long volume;

    public Event() {}

    public String getKind() {
      return type;
    }

    public String getKey() {
      return key;
    }

    public long getPrice() {
      return price;
    }

    public long getVolume() {
      return volume;
    }
  }

  private EsperPeer() {}

  private static String pattern(String workload) {
    return switch (workload) {
      case "login" -> """
          every a=Event(kind='LoginFailed')
            -> (Event(kind='LoginFailed', key=a.key) -> Event(kind='LoginFailed', key=a.key)
                -> Event(kind='LoginOk', key=a.key)) where timer:within(60001 milliseconds)""";
      case "orders" -> """
          every a=Event(kind='OrderPlaced')
            -> (timer:interval(900001 milliseconds) and not Event(kind='PaymentReceived', key=a.key))""";
      case "ticks" -> """
          every a=Event(volume > 9000)
            -> (Event(key=a.key, price > a.price) -> Event(key=a.key, price < a.price))
               where timer:within(10001 milliseconds)""";
      default -> throw new IllegalArgumentException("no workload is called " + workload);
    };
  }

  private static Event decode(JsonParser parser) throws IOException {
    Event event = new Event();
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
    return event;
  }

  /** An empty batch marks the end. */
  private static void read(File file, BlockingQueue<List<Event>> batches) {
    try (JsonParser parser = new JsonFactory().createParser(file)) {
      List<Event> batch;
      do {
        batch = new ArrayList<>(BATCH);
        while (batch.size() < BATCH && parser.nextToken() != null) {
          batch.add(decode(parser));
        }
        batches.put(batch);
      } while (!batch.isEmpty());
    } catch (IOException | InterruptedException error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  public static void main(String[] arguments) throws Exception {
    BlockingQueue<List<Event>> batches = new ArrayBlockingQueue<>(16);
    Thread reader = new Thread(() -> read(new File(arguments[1]), batches));
    reader.setDaemon(true);
    reader.start();

    Configuration settings = new Configuration();
    settings.getCommon().addEventType("Event", Event.class);
    settings.getRuntime().getThreading().setInternalTimerEnabled(false);
    settings.getRuntime().getThreading().setListenerDispatchPreserveOrder(false);
    settings.getRuntime().getExecution().setDisableLocking(true);
    String statement = "select a.key from pattern [" + pattern(arguments[0]) + "]";
    EPCompiled compiled = EPCompilerProvider.getCompiler().compile(statement, new CompilerArguments(settings));
    EPRuntime runtime = EPRuntimeProvider.getDefaultRuntime(settings);
    EPEventService events = runtime.getEventService();
    events.advanceTime(0);
    LongAdder matches = new LongAdder();
    runtime.getDeploymentService().deploy(compiled).getStatements()[0]
        .addListener((added, removed, source, engine) -> matches.add(added.length));

    EventSender sender = events.getEventSender("Event");
    for (List<Event> batch = batches.take(); !batch.isEmpty(); batch = batches.take()) {
      for (Event event : batch) {
        events.advanceTime(event.time);
        sender.sendEvent(event);
      }
    }
    System.out.println(matches.sum());
  }
}
