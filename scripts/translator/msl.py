"""Metal's language. It has no variables outside functions, so a shader becomes the members of a struct."""

from .language import BACKENDS, Language, Names, Parts


class Msl(Language):
    prelude = BACKENDS / "metal" / "prelude.metal"
    forever = "while (true)"
    element = ".at"  # a struct can be copied, and an array cannot
    shared_prefix = "shared->"
    shifts_by_unsigned = False
    has_subgroups = True
    keeps_nans = True

    def members(self, names: Names) -> str:
        return "\n".join(self.variable(name, type_name) for name, type_name in names)

    def struct(self, name: str, members: Names) -> str:
        return f"struct {name} {{\n{self.members(members)}\n}};"

    def array(self, name: str, element: str, count: str) -> str:
        return f"struct {name} {{ {element} at[{count}]; }};"

    def aggregate(self, type_name: str, items: list[str], is_array: bool) -> str:
        listed = ", ".join(items)
        return f"{type_name}{{{{{listed}}}}}" if is_array else f"{type_name}{{{listed}}}"

    def pointer(self, type_name: str) -> str:
        return f"thread {type_name} *"

    def variable(self, name: str, type_name: str) -> str:
        return f"{type_name} {name};"

    def constant(self, name: str, value: str) -> str:
        return f"const auto {name} = {value};"

    def signature(self, name: str, parameters: Names, result: str | None) -> str:
        listed = ", ".join(f"{type_name} {parameter}" for parameter, type_name in parameters)
        return f"INLINE {result or 'void'} {name}({listed})"

    def choose(self, condition: str, then: str, otherwise: str) -> str:
        return f"({condition} ? {then} : {otherwise})"

    def shared_lane(self, vector: str, lane_type: str, index: str) -> str:
        return f"((threadgroup {lane_type} *)&{vector})[{index}]"

    def assemble(self, parts: Parts) -> str:
        return self.fill_prelude(
            parts.bindings,
            types="\n".join(parts.types),
            shared=self.members(parts.shared),
            shader="\n".join([self.members(parts.private), *parts.functions]),
            threads=parts.threads,
            entry=parts.entry,
        )
