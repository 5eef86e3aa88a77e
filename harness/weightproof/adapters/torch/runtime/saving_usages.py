"""Usages of torch's files and state dicts. See `weightproof.adapters.runtime.observing`."""

import copy
import functools
import io
import os
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, Dict
from unittest import mock

import torch
from torch import nn

from weightproof.adapters.runtime.observing import Observations, outcome
from weightproof.adapters.runtime.settings import as_text
from weightproof.adapters.torch.runtime.assemblies import WithEveryBuffer


def seeded_model(seed: int) -> Any:
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), WithEveryBuffer())
    model(torch.rand(8, 4))
    return model


def through_a_file(thing: Any, **options: Any) -> Any:
    file = io.BytesIO()
    torch.save(thing, file, **options)
    file.seek(0)
    return torch.load(file, weights_only=False)


def usage_file_options(folder: str) -> Observations:
    """The options of `torch.save` and `torch.load` change no value, and views stay views."""
    from torch.utils.serialization import config

    whole, path = torch.arange(8.0), Path(folder, "tensors.pt")
    saved = {"whole": whole, "view": whole[2::2], "empty": torch.zeros(0), "counts": whole.long()}
    saved.update(sparse=torch.eye(2).to_sparse(), mask=whole > 3)
    ways: Dict[str, Any] = {
        "the defaults": ({}, {}),
        "the old format": ({"_use_new_zipfile_serialization": False}, {}),
        "the old format, any object": (
            {"_use_new_zipfile_serialization": False},
            {"pickle_module": pickle},
        ),
        "no byte order": ({"_disable_byteorder_record": True}, {}),
        "any object": ({"pickle_protocol": 4}, {"weights_only": False}),
        "a map of devices": ({}, {"map_location": {"cpu": "cpu"}}),
        "mmap": ({}, {"mmap": True, "map_location": "cpu"}),
    }
    for name, (saving, loading) in ways.items():
        for offsets in (False, True):
            torch.save(saved, path, **saving)
            with config.patch({"load.calculate_storage_offsets": offsets}):
                loaded = torch.load(path, **loading)
            yield f"tensors with {name}, calculate_storage_offsets={offsets}", loaded, saved
            loaded["whole"].zero_()
            yield f"a view with {name}", loaded["view"], torch.zeros(3)
    yield "a file that was mapped and written to", torch.load(path), saved
    shapes = {key: (t.shape, t.is_meta) for key, t in torch.load(path, "meta").items()}
    yield "tensors on the meta device", shapes, {key: (t.shape, True) for key, t in saved.items()}
    with zipfile.ZipFile(path) as archive:
        yield "the records in the file", archive.namelist()


def usage_weights_only(folder: str) -> Observations:
    """`torch.load` refuses other objects than weights, unless an argument or a variable says so."""
    path = Path(folder, "module.pt")
    torch.save(nn.Linear(1, 1), path)
    for variable, argument, expected in [
        ("UNRELATED", None, "refused"),
        ("UNRELATED", False, "Linear"),
        ("TORCH_FORCE_WEIGHTS_ONLY_LOAD", False, "refused"),
        ("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", None, "Linear"),
        ("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", True, "refused"),
    ]:
        way = f"weights_only={argument} and {variable}=1"
        with mock.patch.dict(os.environ, {variable: "1"}):
            try:
                got = type(torch.load(path, weights_only=argument)).__name__
            except pickle.UnpicklingError as error:
                got, message = "refused", str(error)
        yield f"a whole module with {way}", got, expected
    yield "the message", message


def usage_newer_dtypes() -> Observations:
    """Both formats of `torch.save` hold the dtypes that have no storage class of their own."""
    saved = torch.arange(4).to(torch.uint16)
    for zipped in (True, False):
        loaded = through_a_file(saved, _use_new_zipfile_serialization=zipped)
        yield f"a tensor of uint16, zipped={zipped}", loaded, saved


def usage_whole_objects() -> Observations:
    """A module, a parameter or a tensor is pickled and copied with its attributes and hooks."""
    model, x = seeded_model(0).eval(), torch.ones(2, 4)
    model[0].weight.note, model[1].running_mean.note = "of a parameter", "of a tensor"
    model[0].bias.requires_grad_(False)
    model.register_load_state_dict_pre_hook(rename_old_keys)
    for name, again in {"torch.save": through_a_file, "deepcopy": copy.deepcopy}.items():
        loaded = again(model)  # type: ignore[operator]
        loaded.load_state_dict({f"old.{k}": v for k, v in loaded.state_dict().items()})
        yield f"the output after {name}", loaded(x), model(x)
        flags = [[p.requires_grad for p in one.parameters()] for one in (loaded, model)]
        yield (f"what trains after {name}", *flags)
    loaded = through_a_file(model)
    notes = [getattr(t, "note", None) for t in (loaded[0].weight, loaded[1].running_mean)]
    yield "attributes of tensors", notes, ["of a parameter", "of a tensor"]


def rename_old_keys(module: Any, saved: Any, *_: Any) -> None:
    for key in list(saved):
        saved[key.replace("old.", "")] = saved.pop(key)


def usage_state_dict_options() -> Observations:
    """`Module.state_dict`: a destination, a prefix, `keep_vars` and hooks."""
    model = seeded_model(0)
    expected = {f"net.{key}": value for key, value in model.state_dict().items()}
    by_name, by_place = OrderedDict(), OrderedDict()  # type: ignore[var-annotated]
    model.state_dict(destination=by_name, prefix="net.", keep_vars=True)
    model.state_dict(by_place, "net.", True)
    for name, saved in {"by name": by_name, "by position": by_place}.items():
        yield f"the state dict with options {name}", saved, expected
        yield f"keep_vars {name}", saved["net.0.weight"] is model[0].weight, True
    yield "whether a saved weight is detached", expected["net.0.weight"].requires_grad, False
    yield "the versions of the modules", model.state_dict()._metadata
    model.register_state_dict_pre_hook(lambda module, *_: module[0].bias.data.zero_())
    model.register_state_dict_post_hook(lambda module, saved, *_: saved.update(extra=1))
    saved = model.state_dict()
    yield "what hooks have saved", [saved["0.bias"], saved["extra"]], [torch.zeros(4), 1]


def usage_partial_load() -> Observations:
    """`Module.load_state_dict` names missing and unexpected keys, and raises if it is strict."""
    saved = seeded_model(0).state_dict()
    for key in ("0.bias", "1.running_mean", "1.num_batches_tracked", "2._extra_state", "2.mean"):
        model, partial = seeded_model(1), copy.copy(saved)
        expected = {**saved, key: copy.deepcopy(model.state_dict()[key])}
        del partial[key]
        yield f"the keys without {key}", model.load_state_dict(partial, strict=False), [[key], []]
        yield f"the state without {key}", model.state_dict(), expected
    for key in ("other", "0.other", "9.weight", "0._extra_state", "2.table"):
        result = seeded_model(1).load_state_dict({**saved, key: torch.ones(4)}, strict=False)
        yield f"the keys with {key}", result, [[], [key]]
    for name, wrong in {
        "an unexpected key": {**saved, "other": torch.ones(1)},
        "a missing key": {key: value for key, value in saved.items() if key != "0.bias"},
        "a list": {**saved, "0.bias": [0.0] * 4},
        "another shape": {**saved, "0.bias": torch.ones(1)},
        "a tensor without data": {**saved, "0.bias": torch.ones(4, device="meta")},
    }.items():
        result = outcome(functools.partial(seeded_model(1).load_state_dict, wrong))
        yield f"a strict load of {name}", result, "refused"


def usage_load_by_assigning_or_swapping() -> Observations:
    """With `assign` or with swapping, a load still keeps which parameters train."""
    for swap in (False, True):
        for assign, keep_vars in [(False, False), (True, False), (True, True)]:
            model, saved = seeded_model(1), seeded_model(0).state_dict(keep_vars=keep_vars)
            weight = model[0].weight
            model[0].bias.requires_grad_(False)
            torch.__future__.set_swap_module_params_on_conversion(swap)
            try:
                model.load_state_dict(saved, assign=assign)
            finally:
                torch.__future__.set_swap_module_params_on_conversion(False)
            way = f"swap={swap}, assign={assign}, keep_vars={keep_vars}"
            yield f"the state with {way}", model.state_dict(), seeded_model(0).state_dict()
            kinds = [(type(p) is nn.Parameter, p.requires_grad) for p in model[0].parameters()]
            yield f"what trains with {way}", kinds, [(True, True), (True, False)]
            yield (
                f"whether it is the old weight with {way}",
                model[0].weight is weight,
                swap or not assign,
            )


def usage_lazy_modules() -> Observations:
    """`LazyModuleMixin`: one that was never called can be copied and saved, and takes a load."""

    def lazy() -> Any:
        return nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d(), WithEveryBuffer())

    model, x = seeded_model(0).eval(), torch.ones(2, 4)
    for name, loaded in {"a new": lazy(), "a copied": lazy()}.items():
        loaded[0] = copy.deepcopy(loaded[0]) if name == "a copied" else loaded[0]
        loaded.load_state_dict(lazy().state_dict())
        kinds = {key: type(value).__name__ for key, value in loaded.state_dict().items()}
        yield f"what {name} lazy module saves", kinds
        loaded.load_state_dict(model.state_dict())
        yield f"the state of {name} lazy module", loaded.state_dict(), model.state_dict()
        yield (
            f"whether {name} lazy module saves detached",
            loaded.state_dict()["0.weight"].requires_grad,
            False,
        )
        yield f"the output of {name} lazy module", loaded.eval()(x), model(x)
        yield f"the class of {name} lazy module", type(loaded[0]).__name__, "Linear"
    called, plain = nn.LazyBatchNorm1d().eval(), nn.BatchNorm1d(4)
    called(x)
    yield "a lazy norm after its first call", called.state_dict(), plain.state_dict()


def usage_copying_lazy_buffers() -> Observations:
    """A lazy module with buffers can be copied before its first call, as the others can."""
    layer, x = nn.LazyBatchNorm1d(), torch.arange(8.0).reshape(2, 4)
    other = copy.deepcopy(layer)
    got, expected = ([one(x), one.state_dict()] for one in (other, layer))
    yield "the copy after a call", got, expected


def usage_older_state_dicts() -> Observations:
    """A state dict without versions is read as one of the first releases."""
    torch.manual_seed(0)
    norm, instance = nn.BatchNorm1d(4), nn.InstanceNorm1d(4)
    norm(torch.rand(8, 4))
    saved = {key: value for key, value in norm.state_dict().items() if "batches" not in key}
    norm.load_state_dict(saved)
    yield "a count of batches that was not saved", norm.num_batches_tracked, torch.tensor(1)
    norm.load_state_dict({**saved, "num_batches_tracked": torch.tensor([5])})
    yield "a scalar that was saved as a vector", norm.num_batches_tracked, torch.tensor(5)
    statistics = {key: saved[key] for key in ("running_mean", "running_var")}
    yield (
        "statistics that are not tracked",
        outcome(lambda: instance.load_state_dict(statistics, False)),
    )
    layer, loaded = (nn.utils.spectral_norm(nn.Linear(4, 4)) for _ in range(2))
    layer(torch.ones(4))
    loaded.load_state_dict(dict(layer.state_dict()))
    yield "a spectral norm without a version", loaded.state_dict(), layer.state_dict()
    saved = {**layer.state_dict(), "weight": layer.weight.detach()}
    del saved["weight_v"]
    loaded.load_state_dict(saved)
    yield "a spectral norm that saved its weight", loaded.state_dict()
    yield "the keys that a spectral norm lacks", loaded.load_state_dict({}, strict=False)


def usage_older_pickles() -> Observations:
    """A module that was pickled before an attribute existed gets it as it is loaded."""
    torch.manual_seed(0)
    modules = [nn.Identity(), nn.Conv1d(1, 1, 1), nn.AvgPool3d(1), nn.Upsample(2), nn.GRU(2, 2)]
    modules += [nn.Softmax(0), nn.Softmin(0), nn.LogSoftmax(0), nn.MultiheadAttention(2, 1)]
    modules += [nn.TransformerEncoderLayer(2, 1, 2), nn.TransformerDecoderLayer(2, 1, 2)]
    for module in modules:
        whole, name = module.__getstate__(), type(module).__name__
        for lacking in [None, *whole]:
            loaded = object.__new__(type(module))
            try:
                loaded.__setstate__({key: whole[key] for key in whole if key != lacking})
            except (AttributeError, KeyError):
                continue  # Every release has had this one.
            shown = [key for key in whole if lacking in (None, key) and key in vars(loaded)]
            for key in (key for key in shown if lacking or not key.startswith("_")):
                yield f"{name}.{key} from a pickle without {lacking}", as_text(vars(loaded)[key])
    for bias in (True, False):
        layer, x = nn.LSTM(2, 2, 2, bias, bidirectional=bias), torch.ones(3, 2)
        loaded = object.__new__(nn.LSTM)
        loaded.__setstate__({**layer.__getstate__(), "all_weights": layer.all_weights})
        got, expected = ([one(x), one.all_weights] for one in (loaded, layer))
        yield f"an LSTM that pickled its weights as a list, bias={bias}", got, expected
