"""What differs between the languages. Their preludes give all else the same names, which are WGSL's."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

BACKENDS = Path(__file__).resolve().parents[2] / "src" / "backend"

Names = list[tuple[str, str]]  # each with its type


def identifier(name: str, prefix: str = "v") -> str:
    """The prefix keeps a name of SPIR-V apart from all keywords."""
    return prefix + re.sub(r"_+", "_", "_" + name.lstrip("%")).rstrip("_")


@dataclass
class Parts:
    """A translation before it is put together."""

    bindings: int
    threads: str = ""
    entry: str = ""
    types: list[str] = field(default_factory=list)
    private: Names = field(default_factory=list)
    shared: Names = field(default_factory=list)
    functions: list[str] = field(default_factory=list)


class Language(ABC):
    prelude: Path
    forever: str  # starts an endless loop
    element: str  # follows an array, before the index
    shared_prefix: str
    shifts_by_unsigned: bool
    has_subgroups: bool
    keeps_nans: bool

    @abstractmethod
    def struct(self, name: str, members: Names) -> str: ...

    @abstractmethod
    def array(self, name: str, element: str, count: str) -> str: ...

    @abstractmethod
    def aggregate(self, type_name: str, items: list[str], is_array: bool) -> str: ...

    @abstractmethod
    def pointer(self, type_name: str) -> str: ...

    @abstractmethod
    def variable(self, name: str, type_name: str) -> str: ...

    @abstractmethod
    def constant(self, name: str, value: str) -> str: ...

    @abstractmethod
    def signature(self, name: str, parameters: Names, result: str | None) -> str: ...

    @abstractmethod
    def choose(self, condition: str, then: str, otherwise: str) -> str:
        """The condition is one truth value."""

    def shared_lane(self, vector: str, lane_type: str, index: str) -> str:
        """One lane of a vector in shared memory, whose others may belong to other threads."""
        return f"{vector}[{index}]"

    @abstractmethod
    def assemble(self, parts: Parts) -> str: ...

    def fill_prelude(self, bindings: int, **sections: str) -> str:
        """What stands between <each and each> is repeated for every binding, whose number replaces @@."""
        text = re.sub(r"^ *//.*\n", "", self.prelude.read_text(), flags=re.MULTILINE)
        text = re.sub(
            r"<each(.*?)each>",
            lambda match: "".join(match[1].replace("@@", str(i)) for i in range(bindings)),
            text,
            flags=re.DOTALL,
        )
        return re.sub(r"<<(\w+)>>", lambda match: sections[match[1]], text)
