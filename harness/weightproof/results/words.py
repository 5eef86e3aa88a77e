"""A summary for somebody who knows the framework, but not weightproof's names for its state."""

import re

_PLAIN = {
    r"(?<![\w./])slot/(\S+)/(\w+)": r"the optimizer's `\2` for `\1`",
    r"(?<![\w./])weight/(\S+)": r"the weight `\1`",
    r"(?<![\w./])trainable/(\S+)": r"whether `\1` trains",
    r"(?<![\w./])ema/(\S+)": r"the moving average of `\1`",
    r"(?<![\w./])accumulator/(\S+)": r"the accumulated gradient of `\1`",
    r"(?<![\w./])(counter|rate|scale|rng|item)/(\S+)": r"`\2`",
    r"lost by the \w+ route": "lost in a round trip",
    r" (by|through) the \w+ route": "",
    r"the step is not the reference's": "the step is wrong",
    r"(like )?its uninterrupted twin": "like an uninterrupted one",
    r"in the twin": "in the uninterrupted run",
}


def in_plain_words(summary: str) -> str:
    for ours, plain in _PLAIN.items():
        summary = re.sub(ours, plain, summary)
    return summary
