import java.io.IOException;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;

/** Reads NOAA's fixed-width records and writes "year TAB tenths of a degree". */
public class MaxTemperature extends Driver {
  enum LeftOut {
    MISSING,
    BAD_QUALITY
  }

  public static class Readings extends Mapper<LongWritable, Text, Text, IntWritable> {
    private final Text year = new Text();
    private final IntWritable reading = new IntWritable();

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      String record = line.toString();
      int tenths = Integer.parseInt(record, 87, 92, 10);
      if (tenths == 9999) {
        context.getCounter(LeftOut.MISSING).increment(1);
      } else if ("01459".indexOf(record.charAt(92)) < 0) {
        context.getCounter(LeftOut.BAD_QUALITY).increment(1);
      } else {
        year.set(line.getBytes(), 15, 4);
        reading.set(tenths);
        context.write(year, reading);
      }
    }
  }

  public static class Highest extends Reducer<Text, IntWritable, Text, IntWritable> {
    @Override
    protected void reduce(Text year, Iterable<IntWritable> readings, Context context)
        throws IOException, InterruptedException {
      int highest = Integer.MIN_VALUE;
      for (IntWritable reading : readings) {
        highest = Math.max(highest, reading.get());
      }
      context.write(year, new IntWritable(highest));
    }
  }

  @Override
  void configure(Job job) {
    job.setMapperClass(Readings.class);
    job.setCombinerClass(Highest.class);
    job.setReducerClass(Highest.class);
    job.setOutputValueClass(IntWritable.class);
  }

  public static void main(String[] args) throws Exception {
    new MaxTemperature().launch(args);
  }
}
