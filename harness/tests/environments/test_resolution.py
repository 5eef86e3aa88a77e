import os
import subprocess
import sys
from importlib import metadata

import pytest

from weightproof.environments import cache, interpreters, resolve, verify
from weightproof.environments.pins import parse
from weightproof.environments.recipes import recipe_for
from weightproof.errors import BadInput, Unavailable
from weightproof.workers.environment import Environment


def evaluate(environment, module, attribute="__version__"):
    command = [environment.python, "-c", f"import {module}; print({module}.{attribute})"]
    variables = {**os.environ, **environment.variables}
    return subprocess.check_output(command, env=variables, text=True).strip()


def test_without_pins_the_current_environment_is_used():
    assert resolve([], None, "torch") == Environment()


def test_a_pin_that_already_holds_installs_nothing(publish):
    environment = resolve([f"click=={metadata.version('click')}"], None, None)
    assert (environment.python, environment.variables) == (sys.executable, {})
    assert cache.entries() == []


def test_an_overlay_hides_the_installed_release_and_leaves_it_alone(publish):
    publish("click", "0.1")
    environment = resolve(["click==0.1"], None, "keras-torch")
    assert evaluate(environment, "click") == "0.1"
    assert environment.flags == ("--with", "click==0.1")
    assert metadata.version("click") != "0.1"


def test_an_overlay_adds_what_is_missing_and_borrows_the_rest(publish):
    publish("toy", "1.0", ["click", "spring", "unwanted; extra == 'gpu'"])
    publish("spring", "2.0", ["coil"])
    publish("coil", "3.0")
    environment = resolve(["toy==1.0"], None, "keras-jax")
    assert evaluate(environment, "coil") == "3.0"
    assert not evaluate(environment, "click", "__file__").startswith(str(cache.root()))


def test_a_clash_with_an_installed_package_gets_a_full_environment(publish):
    for name in ("keras", "jax", "click"):
        publish(name, "0.1")
    publish("toy", "1.0", ["click<1"])
    environment = resolve(["toy==1.0"], None, "keras-jax")
    assert environment.python != sys.executable
    assert [evaluate(environment, name) for name in ("click", "jax")] == ["0.1", "0.1"]


@pytest.mark.parametrize("target", ["keras-torch", "torch", None])
def test_torch_and_a_users_packages_are_never_installed_again(publish, target):
    publish("click", "0.1")
    publish("toy", "1.0", ["click<1"])
    environment = resolve(["toy==1.0"], None, target)
    assert (environment.python, evaluate(environment, "click")) == (sys.executable, "0.1")


def test_a_range_means_the_newest_release_of_today(publish):
    publish("toy", "1.0")
    assert resolve(["toy<2"], None, None).pins == ("toy==1.0",)
    publish("toy", "1.1")
    assert evaluate(resolve(["toy<2"], None, None), "toy") == "1.1"


def test_a_wheel_that_was_built_again_is_installed_again(publish):
    for build in ("1", "2"):
        wheel = publish("toy", "1.0", source=f"build = {build}")
        assert evaluate(resolve([str(wheel)], None, None), "toy", "build") == build


def test_a_named_interpreter_needs_no_weightproof_and_is_not_changed(publish, tmp_path):
    publish("toy", "1.0")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "own"], check=True)
    environment = resolve(["toy==1.0"], str(tmp_path / "own"), None)
    assert environment.python == str(tmp_path / "own/bin/python")
    assert evaluate(environment, "toy") == "1.0"
    assert interpreters.inspect(environment.python).packages == {}


@pytest.mark.parametrize(
    ("pins", "python", "message"),
    [
        (["toy=1.0"], None, "'toy=1.0' is not a pin"),
        (["toy==1.5"], None, "toy has no release 1.5. Nearest: 1.0 and 2.0"),
        (["tyo==1.0"], None, "no package named tyo"),
        (["keras==3.9.2", "keras-nightly"], None, "both pin keras"),
        (["absent-1.0-py3-none-any.whl"], None, "no wheel at"),
        ([], "no/such/python", "no Python interpreter at"),
        ([], "true", "is not a Python interpreter"),
        (["singa==3.0.0.dev1"], sys.executable, "needs Python 3.6"),
    ],
)
def test_bad_input_names_its_cause(publish, pins, python, message):
    publish("toy", "1.0")
    publish("toy", "2.0")
    with pytest.raises(BadInput, match=message):
        resolve(pins, python, None)
    assert cache.entries() == []


def test_a_missing_interpreter_says_what_to_install(publish, monkeypatch, tmp_path):
    for variable in ("PATH", "PYENV_ROOT", "UV_PYTHON_INSTALL_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(Unavailable, match=r"needs Python 3\.6.*pyenv install 3\.6"):
        resolve(["singa==3.0.0.dev1"], None, "singa")


def pins_for(target, *pins):
    return [str(pin) for pin in recipe_for(parse(pins), target).pins]


def test_companions_go_with_old_releases_only_where_they_are_needed():
    assert "jaxlib==0.4.38" in pins_for("keras-jax", "keras==3.9.2")
    assert pins_for("keras-jax", "keras==3.10.0") == ["keras==3.10.0"]
    assert pins_for("keras-torch", "keras==3.9.2") == ["keras==3.9.2"]


def test_a_pin_beats_a_companion():
    pins = pins_for("keras-mxnet", "keras-mxnet==2.2.4", "mxnet==1.5.1")
    assert [pin for pin in pins if pin.startswith("mxnet")] == ["mxnet==1.5.1"]


@pytest.mark.parametrize(
    ("pin", "name", "right", "wrong"),
    [
        ("keras==3.9.2", "keras", "3.9.2", "3.16.0"),
        ("keras-nightly==3.10.0.dev2025050103", "keras", "3.10.0.dev2025050103", "3.10.0"),
        ("tensorflow-cpu==2.15.1", "tensorflow", "2.15.1", "2.22.0"),
        ("torch==2.13.0", "torch", "2.13.0+cpu", "2.12.0+cpu"),
    ],
)
def test_what_the_worker_imported_must_match_the_pin(pin, name, right, wrong):
    environment = Environment(pins=(pin,))
    verify(environment, {name: right})
    with pytest.raises(Unavailable, match=f"the worker imported {name}"):
        verify(environment, {name: wrong})
