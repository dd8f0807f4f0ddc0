"""The Markdown table of timings."""


def print_head():
    print("| Task | Case | ift | Peer | Its time (+ compile) | Ratio | MiB, ift / peer | Results |")
    print("|---" * 8 + "|")


def print_row(row):
    print("|", " | ".join([row.task, row.case, *_cells(row)]), "|", flush=True)


def _cells(row):
    ours, peer = row.ours, row.peer
    if peer is None:
        return [_seconds(ours.seconds), "", "", "", "", ""]
    bound = "" if peer.finished else "> "
    compiling = f" (+ {_seconds(peer.compile_seconds)})" if peer.compile_seconds else ""
    ratio = peer.seconds / ours.seconds
    return [
        _seconds(ours.seconds),
        peer.program,
        bound + _seconds(peer.seconds) + compiling,
        f"{bound}{ratio:.{0 if ratio >= 20 else 1}f}×",
        " / ".join(f"{side.megabytes:.0f}" for side in (ours, peer) if side.megabytes >= 0),
        "; ".join(filter(None, [ours.result, peer.result])),
    ]


def _seconds(value):
    return f"{value:.3g} s" if value >= 0.1 else f"{1e3 * value:.3g} ms"
