"""What the user asks of a data set: the task, and which column is which."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Literal

from dermprobe.features.data.tables.table import key
from dermprobe.features.data.tasks import Task


@dataclass(frozen=True)
class Request:
    """`None` leaves a choice to the layout.

    purpose: data for "training" must have labels; a "test" set's are read if it has them; "prediction" needs none.
    elsewhere: files and folders that other options name, which are no part of DATA even if they lie in it.
    hints: the columns of a saved run, to be used where a table has them.
    """

    task: str | None = None
    image: tuple[str, ...] | None = None
    label: str | None = None
    lesion: tuple[str, ...] | None = None
    group: str | None = None
    view: str | None = None
    metadata: tuple[str, ...] | None = None
    hospital: str | None = None
    subgroups: tuple[str, ...] | None = None
    split: str | None = None
    scores: tuple[str, ...] | None = None
    keep: Mapping[str, tuple[str, ...]] | None = None
    classes: Mapping[str, tuple[str, ...]] | None = None
    elsewhere: tuple[Path, ...] = ()
    purpose: Literal["training", "test", "prediction"] = "training"
    hints: "Request | None" = None

    @property
    def for_training(self) -> bool:
        return self.purpose == "training"

    @property
    def has_column_per_view(self) -> bool:
        """Also where a table has only one of the image columns that a saved run had."""
        ours, trained = self.image or (), (self.hints and self.hints.image) or ()
        return len(ours) > 1 or (len(trained) > 1 and set(ours) <= set(trained))

    def tasks_of(self, defaults: "Request", tasks: Mapping[str, Task]) -> Mapping[str, Task] | None:
        """A layout's tasks are for its own label. Another column brings its own classes."""
        return tasks if key(self.label or defaults.label or "") == key(defaults.label or "") else None

    def over(self, defaults: "Request") -> "Request":
        """A layout's defaults, overridden by whatever the user named."""
        named = {item.name: getattr(self, item.name) for item in fields(self)}
        return replace(defaults, **{name: value for name, value in named.items() if value is not None})
