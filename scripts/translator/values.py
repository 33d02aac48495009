"""The names of types, and the expressions for constants and for operations without side effects."""

import struct
from collections.abc import Callable

from .language import Language, identifier
from .spirv import Instruction, Module, UntranslatableError
from .template import Template

LONG = "vec2u"  # holds a 64-bit integer or an address, with the low word first

# Each has its operator, and the letter of the integers that it takes, unless either kind will do.
INTEGER_OPERATORS = {
    "IAdd": ("+", ""), "ISub": ("-", ""), "IMul": ("*", ""), "UDiv": ("/", "u"), "SDiv": ("/", "i"),
    "UMod": ("%", "u"), "BitwiseAnd": ("&", ""), "BitwiseOr": ("|", ""), "BitwiseXor": ("^", ""),
}  # fmt: skip
SHIFTS = {
    "ShiftLeftLogical": ("<<", "u"),
    "ShiftRightLogical": (">>", "u"),
    "ShiftRightArithmetic": (">>", "i"),
}
RELATIONS = {"LessThan": "<", "LessThanEqual": "<=", "GreaterThan": ">", "GreaterThanEqual": ">="}
COMPARISONS = {
    "IEqual": ("==", "u"), "INotEqual": ("!=", "u"), "FOrdEqual": ("==", "f"), "FUnordNotEqual": ("!=", "f"),
    "LogicalEqual": ("==", "b"), "LogicalNotEqual": ("!=", "b"),
} | {
    prefix + name: (operator, letter)
    for prefix, letter in (("U", "u"), ("S", "i"), ("FOrd", "f"))
    for name, operator in RELATIONS.items()
}  # fmt: skip
# Division and the library's maths are left out, since they differ between devices.
FLOAT_OPERATORS = {"FAdd": "+", "FMul": "*", "VectorTimesScalar": "*"}
PREFIXES = {"FNegate": "-", "SNegate": "-", "Not": "~", "LogicalNot": "!"}
CONVERSIONS = {"ConvertSToF": "i", "ConvertUToF": "u", "ConvertFToS": "f", "ConvertFToU": "f"}
FUNCTIONS = {
    "FAbs": ("abs", "f"), "SAbs": ("abs", "i"), "UMin": ("min", "u"), "UMax": ("max", "u"),
    "SMin": ("min", "i"), "SMax": ("max", "i"), "Any": ("any", "b"), "All": ("all", "b"),
    "PackHalf2x16": ("pack2x16float", "f"), "UnpackHalf2x16": ("unpack2x16float", "u"),
}  # fmt: skip
LONG_FUNCTIONS = {"IAdd": "add_longs", "IMul": "multiply_longs"}
UNCHANGED = ("CopyLogical", "CopyObject", "ConvertUToPtr", "ConvertPtrToU")


def plain_type(letter: str, lanes: int) -> str:
    return f"vec{lanes}{letter}" if lanes > 1 else "bool" if letter == "b" else f"{letter}32"


def for_lanes(function: str, lanes: int) -> str:
    """WGSL has no overloading."""
    return f"{function}{lanes}" if lanes > 1 else function


def float_bits(literal: str) -> int:
    """The assembly spells an infinity or a NaN as a hexadecimal float with the exponent 128."""
    value = float.fromhex(literal) if "x" in literal else float(literal)
    finite = abs(value) < 2.0**128
    return int.from_bytes(struct.pack(">f", value if finite else value / 2), "big") + (not finite) * 2**23


class Types:
    """Types that differ only in their layout get one name."""

    def __init__(self, module: Module, language: Language, template: Template) -> None:
        self.module, self.language, self.template = module, language, template
        self.declarations: list[str] = []
        self.names: dict[str, str] = {}

    def letter(self, type_id: str) -> str:
        kind, details = self.module.kind(type_id), self.module.details(type_id)
        match kind, details:
            case "Vector", [element, _]:
                return self.letter(element)
            case "Int", ["32", signed]:
                return "i" if signed == "1" else "u"
            case ("Float", ["32"]) | ("Bool", _):
                return kind[0].lower()
        raise UntranslatableError(f"the type {type_id} is not translated here")

    def member(self, type_id: str, index: int) -> str:
        return identifier(self.module.member_names.get((type_id, index), str(index)), "m")

    def declare(self, type_id: str, write: Callable[[str], str]) -> str:
        shape = write("")
        if shape not in self.names:
            self.names[shape] = f"{identifier(type_id, 'T')}_{len(self.names)}"
            self.declarations.append(write(self.names[shape]))
        return self.names[shape]

    def name(self, type_id: str, atomic: bool = False) -> str:
        module, language = self.module, self.language
        kind, details = module.kind(type_id), module.details(type_id)
        if module.is_long(type_id) or module.points_to_memory(type_id):
            return LONG
        if kind == "Pointer":
            return language.pointer(self.name(details[1]))
        if kind == "Struct":
            members = [(self.member(type_id, i), self.name(member)) for i, member in enumerate(details)]
            return self.declare(type_id, lambda name: language.struct(name, members))
        if kind == "Array":
            element, count = self.name(details[0], atomic), f"${{{self.template.number_of(details[1])}}}"
            return self.declare(type_id, lambda name: language.array(name, element, count))
        plain = plain_type(self.letter(type_id), module.lanes(type_id))
        if atomic and plain != "u32":
            raise UntranslatableError("atomics must be unsigned words")
        return "atomic_word" if atomic else plain

    def step(self, type_id: str, index: str, text: str) -> str:
        """What follows a composite to select a part. `text` is the index as an expression."""
        if self.module.kind(type_id) == "Struct":
            return "." + self.member(type_id, self.module.literal(index))
        return (self.language.element if self.module.kind(type_id) == "Array" else "") + f"[{text}]"

    def construct(self, type_id: str, items: list[str]) -> str:
        if self.module.kind(type_id) in ("Struct", "Array"):
            return self.language.aggregate(self.name(type_id), items, self.module.kind(type_id) == "Array")
        return f"{self.name(type_id)}({', '.join(items)})"


class Expressions:
    """Writes the expressions of one function, and the statements that they need first."""

    def __init__(self, types: Types, rounds: bool) -> None:
        self.types, self.module, self.language = types, types.module, types.language
        self.rounds = rounds  # if not, its floats are whole numbers that stay exact in any order
        self.texts: dict[str, str] = {}
        self.lines: list[str] = []
        self.temporaries = 0

    def temporary(self) -> str:
        self.temporaries += 1
        return f"t{self.temporaries}"

    def hold(self, text: str) -> str:
        """Names a value, so that it can be used later or more than once."""
        if text[0] == "t" and text[1:].isdigit():
            return text
        name = self.temporary()
        self.lines.append(self.language.constant(name, text))
        return name

    def text(self, value: str) -> str:
        return self.texts.get(value) or self.constant(self.module.definitions[value])

    def constant(self, instruction: Instruction) -> str:
        op, operands, type_id = instruction.op, instruction.operands, instruction.type
        if op in ("ConstantTrue", "ConstantFalse"):
            return op.removeprefix("Constant").lower()
        if op == "Constant" and self.module.is_long(type_id):
            high, low = divmod(int(operands[0]) % 2**64, 2**32)
            return f"{LONG}({low}u, {high}u)"
        if op == "Constant" and self.types.letter(type_id) == "f":
            return f"float_of({float_bits(operands[0]):#x}u)"
        if op == "Constant":
            word = f"{int(operands[0]) % 2**32}u"
        elif (number := self.types.template.number_of(instruction.result)) is not None:
            word = f"${{{number}}}u"
        elif op == "SpecConstantOp":
            return self.operation(operands[0], type_id, operands[1:])
        elif op.endswith("ConstantComposite"):
            return self.operation("CompositeConstruct", type_id, operands)
        else:
            raise UntranslatableError(f"Op{op} is not translated")
        return {"u": word, "i": f"i32({word})", "b": f"({word} != 0u)"}[self.types.letter(type_id)]

    def cast(self, value: str, letter: str) -> str:
        """SPIR-V mixes signed and unsigned operands, and the languages do not."""
        type_id = self.module.type_of(value)
        if self.types.letter(type_id) == letter:
            return self.text(value)
        return f"{plain_type(letter, self.module.lanes(type_id))}({self.text(value)})"

    def as_result(self, text: str, letter: str, type_id: str) -> str:
        return text if self.types.letter(type_id) == letter else f"{self.types.name(type_id)}({text})"

    def operation(self, op: str, type_id: str, operands: list[str]) -> str:
        if op == "ExtInst":
            op, *operands = operands[1:]
        text = self.rearrange(op, type_id, operands)
        if not text and any(map(self.module.is_long, (type_id, self.module.type_of(operands[0])))):
            text = self.on_longs(op, type_id, operands)
        elif not text:
            text = self.on_floats(op, type_id, operands) or self.on_words(op, type_id, operands)
        if not text:
            raise UntranslatableError(f"Op{op} is not translated for the type {type_id}")
        return text

    def rearrange(self, op: str, type_id: str, operands: list[str]) -> str | None:
        if op in UNCHANGED:
            return self.text(operands[0])
        if op == "Bitcast":
            name, text = self.types.name(type_id), self.text(operands[0])
            return (
                text
                if name == self.types.name(self.module.type_of(operands[0]))
                else f"bitcast<{name}>({text})"
            )
        if op == "CompositeConstruct":
            return self.types.construct(type_id, [self.text(operand) for operand in operands])
        if op == "CompositeExtract":
            text, composite = self.text(operands[0]), self.module.type_of(operands[0])
            for index in operands[1:]:
                text += self.types.step(composite, index, index)
                composite = self.module.part(composite, index)
            return text
        if op == "VectorShuffle":
            held = {vector: self.hold(self.text(vector)) for vector in dict.fromkeys(operands[:2])}
            counts = [self.module.lanes(self.module.type_of(vector)) for vector in operands[:2]]
            lanes = [f"{held[operands[side]]}[{i}]" for side in (0, 1) for i in range(counts[side])]
            return self.types.construct(type_id, [lanes[int(index)] for index in operands[2:]])
        return self.select(type_id, operands) if op == "Select" else None

    def select(self, type_id: str, operands: list[str]) -> str:
        condition, then, otherwise = map(self.text, operands)
        if self.module.lanes(self.module.type_of(operands[0])) > 1:
            return f"select({otherwise}, {then}, {condition})"
        if self.module.kind(type_id) not in ("Struct", "Array"):
            return self.language.choose(condition, then, otherwise)
        name = self.temporary()
        self.lines.append(self.language.variable(name, self.types.name(type_id)))
        self.lines.append(f"if ({condition}) {{ {name} = {then}; }} else {{ {name} = {otherwise}; }}")
        return name

    def on_longs(self, op: str, type_id: str, operands: list[str]) -> str | None:
        first, last = self.text(operands[0]), self.text(operands[-1])
        if op in LONG_FUNCTIONS:
            return f"{LONG_FUNCTIONS[op]}({first}, {last})"
        if op == "ShiftRightLogical":
            is_long = self.module.is_long(self.module.type_of(operands[1]))
            return f"shift_long({first}, {f'{last}.x' if is_long else self.cast(operands[1], 'u')})"
        if op in ("IEqual", "INotEqual"):
            return f"all({first} == {last})" if op == "IEqual" else f"any({first} != {last})"
        if op == "UConvert":
            return (
                f"{LONG}({self.cast(operands[0], 'u')}, 0u)" if self.module.is_long(type_id) else f"{first}.x"
            )
        return None

    def on_floats(self, op: str, type_id: str, operands: list[str]) -> str | None:
        """Each rounded result passes a fence, so that no compiler can fuse or reorder it with the next."""
        lanes = self.module.lanes(type_id)
        fence = for_lanes("fence", lanes)
        if op in FLOAT_OPERATORS:
            return f"{fence}({f' {FLOAT_OPERATORS[op]} '.join(map(self.text, operands))})"
        if op == "FSub":  # a compiler may take x - x for zero, even if x is infinite
            return f"{fence}({self.text(operands[0])} + {fence}(-{self.text(operands[1])}))"
        if op == "Fma":
            function = for_lanes("fused", lanes) if self.rounds else "fma"
            return f"{function}({', '.join(map(self.text, operands))})"
        if op.removeprefix("FOrd") in RELATIONS and not self.language.keeps_nans:
            # A compiler that knew both sides could turn a choice into min() or max(), which drop a NaN.
            left, right = map(self.text, operands)
            words, floats = plain_type("u", lanes), plain_type("f", lanes)
            hidden = f"bitcast<{floats}>(bitcast<{words}>({right}) | {words}(arguments.other_zero))"
            return f"(({left}) {COMPARISONS[op][0]} ({hidden}))"
        if op in CONVERSIONS:
            return f"{self.types.name(type_id)}({self.cast(operands[0], CONVERSIONS[op])})"
        return None

    def on_words(self, op: str, type_id: str, operands: list[str]) -> str | None:
        if op in INTEGER_OPERATORS:
            operator, letter = INTEGER_OPERATORS[op]
            letter = letter or self.types.letter(type_id)
            text = f" {operator} ".join(self.cast(operand, letter) for operand in operands)
            return self.as_result(f"({text})", letter, type_id)
        if op in SHIFTS:
            operator, letter = SHIFTS[op]
            amount = self.cast(operands[1], "u" if self.language.shifts_by_unsigned else letter)
            return self.as_result(f"({self.cast(operands[0], letter)} {operator} {amount})", letter, type_id)
        if op in COMPARISONS:
            operator, letter = COMPARISONS[op]
            return f"(({self.cast(operands[0], letter)}) {operator} ({self.cast(operands[1], letter)}))"
        if op in ("LogicalAnd", "LogicalOr") and self.module.lanes(type_id) == 1:
            return f"({(' && ' if op == 'LogicalAnd' else ' || ').join(map(self.text, operands))})"
        if op in PREFIXES:
            return f"({PREFIXES[op]}{self.cast(operands[0], self.types.letter(type_id))})"
        if op in FUNCTIONS:
            function, letter = FUNCTIONS[op]
            text = f"{function}({', '.join(self.cast(operand, letter) for operand in operands)})"
            return text if "Half" in op else self.as_result(text, letter, type_id)
        if op in ("BitFieldSExtract", "BitFieldUExtract"):
            letter = "i" if op == "BitFieldSExtract" else "u"
            base, first, count = (
                self.cast(operands[0], letter),
                *(self.cast(each, "u") for each in operands[1:]),
            )
            return self.as_result(f"extractBits({base}, {first}, {count})", letter, type_id)
        if op == "SDot":
            return f"dot4I8Packed({self.cast(operands[0], 'u')}, {self.cast(operands[1], 'u')})"
        return None
