"""What the user asks of a data set: the task, and which column is which."""

from dataclasses import dataclass, fields, replace


@dataclass(frozen=True)
class Request:
    """`None` leaves a choice to the layout. `labelled` is false where nothing will be trained on the data."""

    task: str | None = None
    image: tuple[str, ...] | None = None
    label: str | None = None
    lesion: tuple[str, ...] | None = None
    group: str | None = None
    view: str | None = None
    metadata: tuple[str, ...] | None = None
    split: str | None = None
    labelled: bool = True

    def over(self, defaults: "Request") -> "Request":
        """A layout's defaults, overridden by whatever the user named."""
        named = {item.name: getattr(self, item.name) for item in fields(self)}
        return replace(defaults, **{name: value for name, value in named.items() if value is not None})
