from pathlib import Path


def uncomment(path, *fragments):
    """Uncomment the one alternative that has each fragment, up to the end of its array if any."""
    lines = Path(path).read_text().split("\n")
    for fragment in fragments:
        (start,) = (
            index
            for index, line in enumerate(lines)
            if line.lstrip().startswith("# ") and fragment in line
        )
        end = lines.index("# ]", start) if lines[start].endswith("[") else start
        lines[start : end + 1] = (line.replace("# ", "", 1) for line in lines[start : end + 1])
    Path(path).write_text("\n".join(lines))
