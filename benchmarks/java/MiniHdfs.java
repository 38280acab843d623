import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/**
 * Arguments: FOLDER DATANODES [name=value ...]. Prints the cluster's URL, then serves until its
 * standard input ends, so it cannot outlive the process that started it.
 */
public class MiniHdfs {
  public static void main(String[] args) {
    try {
      serve(args);
      System.exit(0);
    } catch (Throwable failure) {
      // A half-started cluster has threads that would keep the JVM alive.
      failure.printStackTrace();
      System.exit(1);
    }
  }

  private static void serve(String[] args) throws Exception {
    Configuration conf = new HdfsConfiguration();
    for (int i = 2; i < args.length; i++) {
      String[] setting = args[i].split("=", 2);
      conf.set(setting[0], setting[1]);
    }
    // The builder puts every RPC, data and HTTP server on 127.0.0.1, each on a free port.
    try (MiniDFSCluster cluster =
        new MiniDFSCluster.Builder(conf, new File(args[0]))
            .numDataNodes(Integer.parseInt(args[1]))
            .build()) {
      cluster.waitActive();
      System.out.println("hdfs://127.0.0.1:" + cluster.getNameNodePort());
      System.in.readAllBytes();
    }
  }
}
