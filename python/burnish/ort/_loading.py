"""Opens a model as the options ask, and describes it as ONNX Runtime does."""

from dataclasses import dataclass

from burnish import _core
from burnish._errors import Error
from burnish._session import _described
from burnish.ort import _errors
from burnish.ort._environment import settings
from burnish.ort._external_data import FOLDER_KEY, load_with_data
from burnish.ort._options import SessionOptions

# Before this version, every initializer had to be listed as an input, so that said nothing.
_FIRST_IR_WITH_OVERRIDES = 4


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or output, as the file declares it."""

    name: str
    type: str
    _shape: tuple[int | str | None, ...]

    @property
    def shape(self) -> list[int | str | None]:
        """An open size is its name, or None. The list is new, so a caller may change it."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass
class OpenModel:
    session: _core.Session
    metadata: ModelMetadata
    inputs: dict[str, NodeArg]
    overridable: dict[str, NodeArg]
    outputs: dict[str, NodeArg]
    unread: list[str]
    """The inputs that nothing depends on."""


def _refuse_what_cannot_be_honoured(options: SessionOptions) -> None:
    entries = options._entries
    if entries.get("session.load_model_format") == "ORT":
        raise _errors.Fail("burnish cannot read the ORT format; load the ONNX file that it was made from")
    by_ending = "ORT" if options.optimized_model_filepath.lower().endswith(".ort") else "ONNX"
    if options.optimized_model_filepath and entries.get("session.save_model_format", by_ending) == "ORT":
        raise _errors.Fail("burnish cannot write the ORT format; give optimized_model_filepath the ending .onnx")
    if entries.get("session.disable_cpu_ep_fallback") == "1":
        raise _errors.Fail("the CPU is the only provider; do not set session.disable_cpu_ep_fallback")


def _read(source: str | bytes, options: SessionOptions) -> _core.Draft:
    try:
        if options._external_initializers or options._external_files or options._entries.get(FOLDER_KEY):
            return load_with_data(source, options)
        return _core.load_draft(source)
    except Error as error:
        raise _errors.fault_in_reading(error, source) from None


def _override_sizes(draft: _core.Draft, options: SessionOptions) -> dict[str, int]:
    """Fixes the inputs' sizes that the options name. Returns them by the names that they had."""
    fixed = {}
    for name, _, shape, denotations in draft.inputs():
        for axis, (size, denotation) in enumerate(zip(shape, denotations, strict=False)):
            wanted = {options._sizes_by_denotation.get(denotation.lower())}
            wanted.add(options._sizes_by_name.get(size) if isinstance(size, str) else None)
            sizes = {one for one in wanted if one is not None}
            if sizes and (len(sizes | ({size} if isinstance(size, int) else set())) > 1 or min(sizes) < 0):
                raise _errors.InvalidArgument(
                    f'axis {axis} of input "{name}" is {size}, and cannot be overridden with {sorted(sizes)}; '
                    "give an open size one value that is not negative"
                )
            for one in sizes:
                draft.fix_size(name, axis, one)
                if isinstance(size, str):
                    fixed[size] = one
    return fixed


def _check_cancellation(options: SessionOptions) -> None:
    if options._is_cancelled:
        raise _errors.ModelLoadCanceled("loading was cancelled; call set_load_cancellation_flag(False) to load again")


def open_model(source: str | bytes, options: SessionOptions) -> OpenModel:
    _refuse_what_cannot_be_honoured(options)
    _check_cancellation(options)
    draft = _read(source, options)
    _check_cancellation(options)
    if settings.is_seeded and (operator := draft.unseeded_operator()):
        raise _errors.NotImplemented(
            f"set_seed does not reach the model's {operator} node; give it a seed attribute, or leave out set_seed"
        )
    fixed = _override_sizes(draft, options) if options._sizes_by_name or options._sizes_by_denotation else {}
    stored, may_override = set(draft.initializer_names()), draft.ir_version() >= _FIRST_IR_WITH_OVERRIDES
    listed = {name: NodeArg(name, kind, tuple(shape)) for name, kind, shape, _ in draft.inputs()}
    inputs = {name: value for name, value in listed.items() if name not in stored}
    overridable = {name: value for name, value in listed.items() if name in stored and may_override}
    declared_outputs, unread = draft.outputs(), draft.unread_inputs()
    about = draft.about()
    threads = options.intra_op_num_threads if options.use_per_session_threads else settings.global_threads
    try:
        for name, array in options._initializers.items():
            draft.replace_initializer(name, array)
        if options.optimized_model_filepath:
            draft.save(options.optimized_model_filepath)
        for value in inputs.values():
            if not value._shape:
                draft.forget_shape(value.name)  # ONNX Runtime takes any shape where a scalar is declared
        session = draft.open(max(threads, 0))
    except Error as error:
        raise _errors.fault_in_opening(error) from None
    outputs = {}
    for place, (name, kind, shape, _) in enumerate(declared_outputs):
        sizes = tuple(fixed.get(size, size) if isinstance(size, str) else size for size in shape)
        outputs[name] = NodeArg(name, kind or _described(session.outputs())[place].type, sizes)
    metadata = ModelMetadata(*about[:6], dict(about[6]))
    return OpenModel(session, metadata, inputs, overridable, outputs, unread)
