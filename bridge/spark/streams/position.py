"""How far a stream of transactions has come. Each fact is the name of an empty file, so none is half written."""

from typing import NamedTuple

from bridge.spark.streams.folder import Folder


class Done(NamedTuple):
    """The last commit record that the stream has dealt with."""

    offset: int
    sequence: int


class StoredPosition:
    """Keeps `done_<offset>_<sequence>_<topic id>` and, while a batch is under way, `begun_<offset>`."""

    def __init__(self, folder: Folder, topic_id: str) -> None:
        self._folder = folder
        self._topic_id = topic_id
        self._names = [name for name in folder.names() if name.startswith(("done_", "begun_"))]
        facts = [name.split("_", 3) for name in self._names]
        ends = [fact for fact in facts if fact[0] == "done"]
        self.done = max((Done(int(fact[1]), int(fact[2])) for fact in ends), default=None)
        self.is_of_another_topic = any(fact[3] != topic_id for fact in ends)
        begun = max((int(fact[1]) for fact in facts if fact[0] == "begun"), default=None)
        self.begun = None if begun is None or (self.done and begun <= self.done.offset) else begun

    def begin(self, offset: int) -> None:
        self._names.append(f"begun_{offset}")
        self._folder.touch(self._names[-1])

    def finish(self, done: Done) -> None:
        name = f"done_{done.offset}_{done.sequence}_{self._topic_id}"
        self._folder.touch(name)
        for earlier in set(self._names) - {name}:
            self._folder.delete(earlier)
        self._names, self.done, self.begun = [name], done, None
