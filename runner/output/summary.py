"""What is printed when a run ends."""

from dataclasses import dataclass, field

from runner.output.tables import Table

SIMULATED = "These results are simulated. They say nothing about the real models."


@dataclass(slots=True)
class Summary:
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missed_limit: bool = False
