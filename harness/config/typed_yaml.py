"""Read YAML into a msgspec Struct, with the file's line in every error.

The reader follows the Struct's type down the YAML tree. So it knows which keys could stand at each place, takes keys
and choices in any letter case, and fills what is left out from a default.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec
import yaml
from msgspec import Struct

from harness.errors import HarnessError, suggest

MAX_BYTES = 256 * 1024
# A few aliases can make merges loop or grow exponentially, so their depth and their number are limited.
MAX_MERGE_DEPTH = 20
MAX_MERGES = 5000
_MERGE = "tag:yaml.org,2002:merge"
_NULL = "tag:yaml.org,2002:null"

S = TypeVar("S", bound=Struct)


@dataclass(frozen=True)
class OrText:
    """Annotates a dict for which plain text may stand. That text is read as the value of `key`."""

    key: str


class TypedYaml:
    """One YAML file. Its methods take a place in the file as a `key` such as `cases.test[0]`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[str, int] = {}  # the line of each key that has been read
        self._merges = 0
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise HarnessError(f"{path}: a settings file may have at most {MAX_BYTES // 1024} KiB.")
            self._loader = yaml.SafeLoader(content)
            self._root = self._loader.get_single_node()
        except OSError as error:
            raise HarnessError(f"{path}: cannot read the settings: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise HarnessError(f"{path}:{line}: not valid YAML: {error.problem}.") from None
        except (yaml.YAMLError, RecursionError) as error:
            raise HarnessError(f"{path}: not YAML text: {str(error).splitlines()[0]}. Save it as UTF-8.") from None

    def read(self, kind: type[S], default: S | None = None) -> S:
        """Return the file as a `kind`, with the values of `default` for the keys that the file leaves out."""
        root = self._root or yaml.ScalarNode(_NULL, "")
        return self._value(root, kind, default, "")

    def peek(self, key: str) -> str | None:
        """Return one top-level string, or None. This is for a key on which the defaults of the others depend."""
        if not isinstance(self._root, yaml.MappingNode):
            return None
        node = self._entries(self._root, "", fold_case=True).get(key)
        if node is None:
            return None
        return self._value(node, str | None, None, key)

    def error(self, key: str, cause: str) -> HarnessError:
        """Return an error that names the file, the line of a key that was read, the key and the cause."""
        place = str(self._path)
        if key in self._lines:
            place += f":{self._lines[key]}"
        if key:
            place += f": {key}"
        if not cause.endswith("?"):
            cause = cause.rstrip(".") + "."
        return HarnessError(f"{place}: {cause}")

    def _value(self, node: yaml.Node, kind: Any, default: Any, key: str) -> Any:
        """Return a node as a value of the type `kind`."""
        if node.start_mark:
            self._lines.setdefault(key, node.start_mark.line + 1)
        if get_origin(kind) is Annotated and isinstance(get_args(kind)[1], OrText):
            kind, or_text = get_args(kind)
            if isinstance(node, yaml.ScalarNode) and node.tag != _NULL:
                return {or_text.key: node.value}
        if get_origin(kind) is dict:
            return self._dict(node, get_args(kind)[1], key)
        if get_origin(kind) is list:
            return self._list(node, get_args(kind)[0], key)
        if _is_struct(kind):
            return self._struct(node, kind, default, key)
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, kind, key)
        return self._union_member(node, kind, key)

    def _dict(self, node: yaml.Node, value_kind: Any, key: str) -> dict[str, Any]:
        entries = self._entries(node, key)
        return {name: self._value(child, value_kind, None, f"{key}.{name}") for name, child in entries.items()}

    def _list(self, node: yaml.Node, item_kind: Any, key: str) -> list[Any]:
        if node.tag == _NULL:
            return []
        if not isinstance(node, yaml.SequenceNode):
            raise self.error(key, "expected a list")
        return [self._value(child, item_kind, None, f"{key}[{index}]") for index, child in enumerate(node.value)]

    def _union_member(self, node: yaml.Node, kind: Any, key: str) -> Any:
        """Return a mapping or a sequence as the struct or the tuple that the union `kind` allows."""
        for member in get_args(kind):
            if _is_struct(member):
                return self._struct(node, member, None, key)
        for member in get_args(kind):
            if get_origin(member) is tuple and isinstance(node, yaml.SequenceNode):
                return tuple(self._value(child, get_args(member)[0], None, key) for child in node.value)
        raise self.error(key, "expected a single value, not a list or mapping")

    def _struct(self, node: yaml.Node, kind: type[S], default: S | None, key: str) -> S:
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        values = msgspec.structs.asdict(default) if default else {}
        for name, child in self._entries(node, key, fold_case=True).items():
            if name not in fields:
                raise self.error(_join(key, name), f"unknown key. {suggest(name, fields)}")
            values[name] = self._value(child, fields[name].type, values.get(name), _join(key, name))
        for name, field in fields.items():
            if field.required and name not in values:
                raise self.error(key, f"'{name}' is missing")
        return kind(**values)

    def _entries(self, node: yaml.Node, key: str, fold_case: bool = False, depth: int = 0) -> dict[str, yaml.Node]:
        """Return a mapping's values by name, with those that `<<` merges in.

        With `fold_case`, `Max-Samples` is read as `max_samples`. PyYAML's `flatten_mapping` cannot do the merging: it
        rewrites nodes in place, after which a repeated key looks like one that overrides a merged key.
        """
        if node.tag == _NULL:
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise self.error(key, "expected lines of the form `key: value`")
        merged: dict[str, yaml.Node] = {}
        for name_node, child in node.value:
            if name_node.tag == _MERGE:
                merged |= self._merged(child, key, fold_case, depth + 1)
        own: dict[str, yaml.Node] = {}
        for name_node, child in node.value:
            if name_node.tag == _MERGE:
                continue
            if not isinstance(name_node, yaml.ScalarNode):
                raise self.error(key, "a key must be a plain name")
            name = name_node.value.lower().replace("-", "_") if fold_case else name_node.value
            self._lines[_join(key, name)] = name_node.start_mark.line + 1
            if name in own:
                raise self.error(_join(key, name), "this key appears twice; keep one")
            own[name] = child
        return merged | own

    def _merged(self, node: yaml.Node, key: str, fold_case: bool, depth: int) -> dict[str, yaml.Node]:
        """Return the entries that one `<<` brings in. If several of its mappings have a key, the first one counts."""
        sources = node.value if isinstance(node, yaml.SequenceNode) else [node]
        merged: dict[str, yaml.Node] = {}
        for source in reversed(sources):
            self._merges += 1
            if depth > MAX_MERGE_DEPTH or self._merges > MAX_MERGES:
                raise self.error(key, f"`<<` may nest {MAX_MERGE_DEPTH} deep, and merge {MAX_MERGES} mappings in all")
            merged |= self._entries(source, key, fold_case, depth)
        return merged

    def _scalar(self, node: yaml.ScalarNode, kind: Any, key: str) -> Any:
        info = msgspec.inspect.type_info(kind)
        if isinstance(info, msgspec.inspect.LiteralType):
            choices = [str(choice) for choice in info.values]
            if node.value.lower() not in choices:
                raise self.error(key, f"'{node.value}' is not a choice here. {suggest(node.value, choices)}")
            return node.value.lower()
        try:
            value = node.value if kind is str else self._loader.construct_object(node)
            # The conversion is not strict, because YAML 1.1 takes 1e-2 for a string.
            return msgspec.convert(value, kind, strict=False)
        except (ValueError, msgspec.ValidationError, yaml.YAMLError) as error:
            cause = str(error).splitlines()[0].replace("`", "")
            raise self.error(key, f"'{node.value[:40]}' does not fit. {cause}") from None


def _is_struct(kind: object) -> bool:
    return isinstance(kind, type(Struct))


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name
