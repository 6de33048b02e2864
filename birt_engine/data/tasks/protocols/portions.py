"""What a protocol works on."""

Source = tuple[str, str | None]  # a class, and its domain if tasks are domains
Portions = list[dict[Source, int]]  # for each task, the training images that it takes from each
