def take_messages(
    get_copy_data: int, free_memory: int, connection: int, messages: list[bytes], most: int, room: int
) -> tuple[int, int]: ...
def receive_messages(
    functions: tuple[int, ...],
    connection: int,
    socket: int,
    messages: list[bytes],
    most: int,
    room: int,
    seconds: float,
) -> tuple[int, int, bool]: ...
