import java.io.File;
import java.io.IOException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat;
import org.apache.hadoop.mapreduce.lib.partition.InputSampler;
import org.apache.hadoop.mapreduce.lib.partition.TotalOrderPartitioner;

/**
 * Orders lines, across all parts, by the text before the first tab. As ever in Hadoop, lines with
 * equal keys come in no set order.
 */
public class Sort extends Driver {
  /** The tab stays with the value, so that a line without one does not gain one. */
  public static class Cut extends Mapper<LongWritable, Text, Text, Text> {
    private final Text key = new Text();
    private final Text rest = new Text();

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      byte[] bytes = line.getBytes();
      int tab = 0;
      while (tab < line.getLength() && bytes[tab] != '\t') {
        tab++;
      }
      key.set(bytes, 0, tab);
      rest.set(bytes, tab, line.getLength() - tab);
      context.write(key, rest);
    }
  }

  public static class Join extends Reducer<Text, Text, Text, NullWritable> {
    private final Text line = new Text();

    @Override
    protected void reduce(Text key, Iterable<Text> rests, Context context)
        throws IOException, InterruptedException {
      for (Text rest : rests) {
        line.set(key);
        line.append(rest.getBytes(), 0, rest.getLength());
        context.write(line, NullWritable.get());
      }
    }
  }

  @Override
  void configure(Job job) throws Exception {
    job.setMapperClass(Cut.class);
    job.setReducerClass(Join.class);
    job.setMapOutputValueClass(Text.class);
    job.setOutputValueClass(NullWritable.class);
    if (job.getNumReduceTasks() > 1) {
      File bounds = File.createTempFile("bounds", ".seq");
      bounds.deleteOnExit();
      new File(bounds.getParent(), "." + bounds.getName() + ".crc").deleteOnExit();
      TotalOrderPartitioner.setPartitionFile(job.getConfiguration(), new Path(bounds.toURI()));
      job.setPartitionerClass(TotalOrderPartitioner.class);
      // The sampler looks at input keys, so it needs a format that cuts at the tab.
      Job sampling = Job.getInstance(job.getConfiguration());
      sampling.setInputFormatClass(KeyValueTextInputFormat.class);
      InputSampler.writePartitionFile(sampling, new InputSampler.SplitSampler<Text, Text>(10_000));
    }
  }

  public static void main(String[] args) throws Exception {
    new Sort().launch(args);
  }
}
