import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.util.ToolRunner;

/**
 * Runs `hadoop fs` for each line of tab-separated words, all in one JVM. Each answer is a line with
 * the exit code, then the standard output and standard error in hexadecimal.
 */
public class ManyCommands {
  public static void main(String[] args) throws Exception {
    PrintStream answers = System.out;
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = lines.readLine()) != null; ) {
      var out = new ByteArrayOutputStream();
      var err = new ByteArrayOutputStream();
      System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
      System.setErr(new PrintStream(err, true, StandardCharsets.UTF_8));
      int code = ToolRunner.run(new Configuration(), new FsShell(), line.split("\t", -1));
      HexFormat hex = HexFormat.of();
      answers.println(
          (code & 255) + " " + hex.formatHex(out.toByteArray()) + " " + hex.formatHex(err.toByteArray()));
      answers.flush();
    }
    System.exit(0);
  }
}
