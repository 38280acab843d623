import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/** The command line that the four jobs share: generic options, then IN and OUT. */
abstract class Driver extends Configured implements Tool {
  abstract void configure(Job job) throws Exception;

  @Override
  public int run(String[] args) throws Exception {
    Job job = Job.getInstance(getConf(), getClass().getName());
    FileInputFormat.addInputPath(job, new Path(args[0]));
    FileOutputFormat.setOutputPath(job, new Path(args[1]));
    job.setOutputKeyClass(Text.class);
    configure(job);
    return job.waitForCompletion(true) ? 0 : 1;
  }

  void launch(String[] args) throws Exception {
    System.exit(ToolRunner.run(this, args));
  }
}
