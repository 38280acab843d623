"""Seeded Streaming jobs: random bytes as input, under random options."""

import gzip
import random
from dataclasses import dataclass, field

from tests.support import write

LIB = "org.apache.hadoop.mapred.lib."
TEXT_KEYS = {"mapreduce.map.output.key.class": "org.apache.hadoop.io.Text"}
WORDS = [b"", b"a", b"ab", b"b", b"Z", b" ", b"fig", b"10", b"9", "é".encode(), "数据".encode()]
WORDS += ["😀".encode(), "，".encode()]
NOT_TEXT = ["数据".encode("gbk"), b"\xff", b"\x00", b"\xed\xa0\x80", b"\xed\xb2", b"\xe4\xb8"]
NUMBERS = [b"0", b"-0", b"7", b"007", b"-7", b"10", b"-10", b"9.5", b"9.50", b"-9.05", b"0.25"]
NUMBERS += [b"-0.5", b"123456789012345678901234567890", b"123456789012345678901234567891"]
SEPARATORS = ["\t", ",", ".", "::", "é"]


@dataclass
class Case:
    """With `exact` false, only the order of keys is fixed, as `key_separator` cuts them."""

    files: dict = field(default_factory=dict)
    conf: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    exact: bool = True
    key_separator: bytes | None = None

    def words(self, folder, output):
        for name, data in self.files.items():
            write(folder / "in" / name, gzip.compress(data) if name.endswith(".gz") else data)
        words = [f"-D{name}={value}" for name, value in self.conf.items()]
        words += ["-input", str(folder / "in"), "-output", str(folder / output)]
        for name, value in self.options.items():
            words += [f"-{name}"] if value is None else [f"-{name}", str(value)]
        return words


def start(rng, lines, endings=(b"\n",)):
    """A case with these lines in one to three files. Hadoop's local runner ignores `job.maps`."""
    case = Case(conf={"mapreduce.job.maps": 1})
    count = rng.randint(1, 3)
    for number in range(count):
        data = b"".join(line + rng.choice(endings) for line in lines[number::count])
        name = f"{number}.txt" + ".gz" * (rng.random() < 0.15)
        case.files[name] = data.removesuffix(b"\n") if rng.random() < 0.3 else data
    case.options = {"mapper": "cat", "numReduceTasks": rng.choice([1, 2, 3, 5])}
    return case


def maybe(rng, target, name, *choices):
    if rng.random() < 0.5:
        target[name] = rng.choice(choices)


def soup(rng, pieces, count=60):
    return [b"".join(rng.choices(pieces, k=rng.randint(0, 7))) for _ in range(count)]


def separators(rng):
    marks = [mark.encode() for mark in SEPARATORS]
    case = start(rng, soup(rng, WORDS + NOT_TEXT + marks * 3), (b"\n", b"\n", b"\r\n", b"\r"))
    for side in ("map", "reduce"):
        maybe(rng, case.conf, f"stream.{side}.output.field.separator", *SEPARATORS)
        maybe(rng, case.conf, f"stream.num.{side}.output.key.fields", 0, 2, 3)
    maybe(rng, case.conf, "stream.reduce.input.field.separator", *SEPARATORS)
    maybe(rng, case.conf, "mapred.textoutputformat.separator", *SEPARATORS)
    maybe(rng, case.options, "reducer", "cat", "cat", "wc -c")
    maybe(rng, case.options, "lazyOutput", None)
    if rng.random() < 0.3:
        case.options["inputformat"] = "KeyValueTextInputFormat"
        maybe(rng, case.conf, "key.value.separator.in.input.line", *SEPARATORS)
        maybe(rng, case.conf, "stream.map.input.field.separator", *SEPARATORS)
        maybe(rng, case.conf, "stream.map.input.ignoreKey", "true", "false")
    if rng.random() < 0.2:
        case.conf["stream.reduce.output"] = "keyonlytext"
    case.exact = False
    return case


def sorting(rng):
    lines = [key + b"\t" + rng.choice(WORDS) for key in soup(rng, WORDS + NOT_TEXT, 200)]
    case = start(rng, lines)
    maybe(rng, case.options, "reducer", "cat", LIB + "IdentityReducer")
    maybe(rng, case.options, "combiner", "cat")
    maybe(rng, case.conf, "mapred.output.compress", "true")
    case.exact, case.key_separator = False, b"\t"
    return case


def splits(rng):
    """Each line is printed with its offset and its split."""
    case = start(rng, soup(rng, [*WORDS, b";", b"<>", b"<"], 25), (b"\n", b"\n", b"\r\n", b"\r"))
    case.files["0.txt"] = rng.choice([b"", b"\n", b"\xef\xbb\xbf"]) + case.files.get("0.txt", b"x")
    case.conf |= {
        "fs.local.block.size": rng.randint(30, 200),
        "stream.map.input.ignoreKey": "false",
    }
    maybe(rng, case.conf, "mapred.min.split.size", 1, 64)
    place = "${map_input_file##*/} $map_input_start $map_input_length"
    case.options = {"mapper": f"""sh -c 'sed "s/^/{place} /"; echo {place}'"""}
    if (way := rng.random()) < 0.3:
        case.files = {name.removesuffix(".gz"): data for name, data in case.files.items()}
        case.options["inputformat"] = LIB + "NLineInputFormat"
        case.conf["mapred.line.input.format.linespermap"] = rng.randint(3, 9)
    elif way < 0.6:
        case.conf["textinputformat.record.delimiter"] = rng.choice([";", "<>", "é"])
    case.exact = False
    return case


def map_only(rng):
    """One file, so that its splits have one order."""
    case = start(rng, [])
    case.files = {"0.txt": b"\n".join(soup(rng, [*WORDS, *NOT_TEXT, b"\t", b"\r"]))}
    case.conf["fs.local.block.size"] = rng.randint(100, 400)
    case.options = {"reducer": "NONE"}
    maybe(rng, case.options, "mapper", "cat", "tr a '\\n'", "head -n 2")
    maybe(rng, case.conf, "stream.map.output", "keyonlytext")
    return case


def _key_spec(rng, field):
    first = f"{field}" + rng.choice(["", "", ".2"])
    return f"-k{first}" + rng.choice(["", f",{field}", f",{field}", f",{field + 1}", f",{field}.3"])


def partitioner(rng):
    separator = rng.choice(SEPARATORS)
    case = start(rng, soup(rng, WORDS + NOT_TEXT + [separator.encode()] * 8, 150))
    case.conf |= {
        "stream.num.map.output.key.fields": 9,
        "map.output.key.field.separator": separator,
    }
    specs = " ".join(_key_spec(rng, rng.randint(1, 3)) for _ in range(rng.randint(0, 2)))
    case.conf["mapred.text.key.partitioner.options"] = specs
    if rng.random() < 0.2:
        case.conf["num.key.fields.for.partition"] = rng.randint(0, 2)
    case.options |= {"partitioner": LIB + "KeyFieldBasedPartitioner", "numReduceTasks": 5}
    return case


def comparator(rng):
    """Every key has all fields, and the last spec breaks all ties: Hadoop orders no others."""
    separator = rng.choice(["\t", ",", "|"])
    pools = [rng.choice([NUMBERS, WORDS + NOT_TEXT]) for _ in range(3)]
    rows = [[*map(rng.choice, pools), b"%03d" % n] for n in rng.sample(range(1000), 120)]
    case = start(rng, [separator.encode().join(row) for row in rows])
    specs = [
        f"-k{n},{n}" + rng.choice(["n", "nr"])
        if pools[n - 1] is NUMBERS and rng.random() < 0.8
        else _key_spec(rng, n) + rng.choice(["", "r"])
        for n in rng.sample([1, 2, 3], rng.randint(1, 3))
    ]
    case.conf |= {
        "stream.num.map.output.key.fields": 4,
        "map.output.key.field.separator": separator,
        "mapred.output.key.comparator.class": LIB + "KeyFieldBasedComparator",
        "mapred.text.key.comparator.options": " ".join([*specs, "-k4,4", rng.choice(["", "-r"])]),
        "mapred.text.key.partitioner.options": "-k1,1",
    }
    maybe(rng, case.options, "partitioner", LIB + "KeyFieldBasedPartitioner")
    maybe(rng, case.options, "reducer", "cat")
    maybe(rng, case.options, "combiner", "cat")
    case.conf["stream.num.reduce.output.key.fields"] = 4
    return case


def aggregate(rng):
    def whole():
        return rng.choice([b"%d", b"%+d", b"%04d"]) % rng.randint(-(10**15), 10**15)

    def double():
        # Few bits, so that any order of adding gives one sum.
        return rng.choice([b"%r", b" %rd", b"%e"]) % (rng.randint(-99, 99) * scale)

    scale = rng.choice([0.25, 2.0**16, 1.0])
    makers = {
        **dict.fromkeys([b"LongValueSum", b"longvaluemax", b"LongValueMin"], whole),
        b"DoubleValueSum": double,
        **dict.fromkeys(
            [b"StringValueMax", b"StringValueMin", b"UniqValueCount"], lambda: rng.choice(WORDS)
        ),
        b"ValueHistogram": lambda: rng.choice(WORDS) + rng.choice([b"", b"\t3", b"\tx\t11"]),
    }
    kinds = rng.choices(list(makers), k=400)
    lines = [b"%b:%b\t%b" % (kind, rng.choice(WORDS), makers[kind]()) for kind in kinds]
    if rng.random() < 0.2:
        lines.append(rng.choice([b"fig\t1", b"Median:a\t1", b"LongValueSum:a\t0x1"]))
    case = start(rng, lines)
    case.options["reducer"] = "aggregate"
    return case


def selection(rng):
    def spec():
        keys = rng.choice(["0", "2,0", "1-3", "4"])
        return keys + ":" + rng.choice(["", "1", "0-", "3,2-", "9"])

    separator = rng.choice(["\t", ",", "::", "[,;]"])
    case = start(rng, soup(rng, WORDS + [b",", b"\t", b"::", b";"] * 4))
    case.conf |= TEXT_KEYS | {"mapred.data.field.separator": separator}
    case.conf |= {f"{side}.output.key.value.fields.spec": spec() for side in ("map", "reduce")}
    case.options["mapper"] = LIB + "FieldSelectionMapReduce"
    maybe(rng, case.options, "reducer", LIB + "FieldSelectionMapReduce")
    maybe(rng, case.options, "inputformat", "KeyValueTextInputFormat")
    case.exact = False
    return case


def failures(rng):
    case = start(rng, soup(rng, WORDS, 8))
    wrong = rng.choice(
        [
            {"mapper": "false"},
            {"reducer": "sh -c 'cat; exit 3'"},
            {"mapper": "no-such-program"},
            {"mapper": LIB + "IdentityMapper", "reducer": "cat"},
            {"mapper": LIB + "IdentityMapper", "inputformat": "KeyValueTextInputFormat"},
            {"input": "/no/such/input"},
            {"file": "/no/such/file"},
            {"partitioner": "com.example.Missing"},
            {"numReduceTasks": "many"},
            {"unknown": "option"},
        ]
    )
    case.options |= wrong
    return case


KINDS = [separators, sorting, splits, map_only, partitioner, comparator, aggregate, selection]
KINDS += [separators, failures]


def case_of(seed):
    return KINDS[seed % len(KINDS)](random.Random(seed))
