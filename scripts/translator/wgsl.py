"""WebGPU's language."""

from .language import BACKENDS, Language, Names, Parts


def listed(names: Names) -> str:
    return ", ".join(f"{name}: {type_name}" for name, type_name in names)


class Wgsl(Language):
    prelude = BACKENDS / "webgpu" / "prelude.wgsl"
    forever = "loop"
    element = ""
    shared_prefix = ""
    shifts_by_unsigned = True
    has_subgroups = False
    keeps_nans = False

    def struct(self, name: str, members: Names) -> str:
        return f"struct {name} {{ {listed(members)} }}"

    def array(self, name: str, element: str, count: str) -> str:
        return f"alias {name} = array<{element}, {count}>;"

    def aggregate(self, type_name: str, items: list[str], is_array: bool) -> str:
        return f"{type_name}({', '.join(items)})"

    def pointer(self, type_name: str) -> str:
        return f"ptr<function, {type_name}>"

    def variable(self, name: str, type_name: str) -> str:
        return f"var {name}: {type_name};"

    def constant(self, name: str, value: str) -> str:
        return f"let {name} = {value};"

    def signature(self, name: str, parameters: Names, result: str | None) -> str:
        return f"fn {name}({listed(parameters)})" + (f" -> {result}" if result else "")

    def choose(self, condition: str, then: str, otherwise: str) -> str:
        return f"select({otherwise}, {then}, {condition})"

    def assemble(self, parts: Parts) -> str:
        variables = [f"var<private> {name}: {type_name};" for name, type_name in parts.private]
        variables += [f"var<workgroup> {name}: {type_name};" for name, type_name in parts.shared]
        shader = "\n".join(parts.types + variables + parts.functions)
        return self.fill_prelude(parts.bindings, shader=shader, threads=parts.threads, entry=parts.entry)
