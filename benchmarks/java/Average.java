import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.StringTokenizer;
import org.apache.hadoop.io.DoubleWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;

/** Reads "name subject score" and writes "name TAB mean". */
public class Average extends Driver {
  /** A mean of means is wrong, so the combiner passes on a sum and a count. */
  public static class Tally implements Writable {
    double sum;
    long count;

    static Tally of(Iterable<Tally> parts) {
      Tally all = new Tally();
      for (Tally part : parts) {
        all.sum += part.sum;
        all.count += part.count;
      }
      return all;
    }

    @Override
    public void write(DataOutput out) throws IOException {
      out.writeDouble(sum);
      out.writeLong(count);
    }

    @Override
    public void readFields(DataInput in) throws IOException {
      sum = in.readDouble();
      count = in.readLong();
    }
  }

  public static class Scores extends Mapper<LongWritable, Text, Text, Tally> {
    private final Text name = new Text();
    private final Tally score = new Tally();

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      StringTokenizer fields = new StringTokenizer(line.toString());
      if (!fields.hasMoreTokens()) {
        return;
      }
      name.set(fields.nextToken());
      fields.nextToken();
      score.sum = Double.parseDouble(fields.nextToken());
      score.count = 1;
      context.write(name, score);
    }
  }

  public static class Add extends Reducer<Text, Tally, Text, Tally> {
    @Override
    protected void reduce(Text name, Iterable<Tally> parts, Context context)
        throws IOException, InterruptedException {
      context.write(name, Tally.of(parts));
    }
  }

  public static class Divide extends Reducer<Text, Tally, Text, DoubleWritable> {
    @Override
    protected void reduce(Text name, Iterable<Tally> parts, Context context)
        throws IOException, InterruptedException {
      Tally all = Tally.of(parts);
      context.write(name, new DoubleWritable(all.sum / all.count));
    }
  }

  @Override
  void configure(Job job) {
    job.setMapperClass(Scores.class);
    job.setCombinerClass(Add.class);
    job.setReducerClass(Divide.class);
    job.setMapOutputValueClass(Tally.class);
    job.setOutputValueClass(DoubleWritable.class);
  }

  public static void main(String[] args) throws Exception {
    new Average().launch(args);
  }
}
