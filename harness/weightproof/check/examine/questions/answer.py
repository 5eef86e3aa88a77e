"""What the experiments for one question have shown."""

from dataclasses import dataclass, field

from weightproof.check.judge.breach import Breach


@dataclass
class Answer:
    heading: str = ""
    """For its findings. Without one, they are headed by their first step."""
    needs: str = ""
    """What tells its findings from those of another question."""
    breaches: list[tuple[str, Breach]] = field(default_factory=list)
    """Each with its oracle."""
    checks: dict[str, int] = field(default_factory=dict)
    compared: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
