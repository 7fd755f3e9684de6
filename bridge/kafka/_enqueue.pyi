def enqueue(
    functions: tuple[int, ...],
    producer: object,
    name: bytes,
    partition: int,
    keys: list[bytes | None],
    values: list[bytes | None],
    start: int,
    stop: int,
) -> tuple[int, int]: ...
