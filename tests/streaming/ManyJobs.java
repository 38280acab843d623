import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.streaming.StreamJob;
import org.apache.hadoop.util.ToolRunner;

/** Runs Streaming once for each file of NUL-separated words, and writes the exit code beside it. */
public class ManyJobs {
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      int status;
      try {
        status = ToolRunner.run(new StreamJob(), Files.readString(Path.of(file)).split("\0", -1));
      } catch (Exception error) {
        error.printStackTrace();
        status = 1;
      }
      Files.writeString(Path.of(file + ".status"), Integer.toString(status));
    }
    System.exit(0);
  }
}
