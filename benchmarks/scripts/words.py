"""A Streaming mapper: `word TAB 1` for each word."""

import sys

if __name__ == "__main__":
    write = sys.stdout.write
    for line in sys.stdin:
        for word in line.split():
            write(f"{word}\t1\n")
