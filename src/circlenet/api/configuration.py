"""How a network was loaded, and how its project file supplies the arguments of its methods."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, isfunction, signature
from threading import Lock
from typing import Any

from circlenet.api.project import Project, Settings, merge_settings
from circlenet.tables.dataset import Dataset

# The public methods of `Network` that take nothing from a project file.
_UNCONFIGURED_METHODS = ("init", "to", "explain", "with_result_handler", "emit_frame", "close")
# `graph` is `index` without the file, so it takes the same settings.
_COMMAND_ALIASES = {"graph": "index"}


class Configuration:
    """The arguments of `load` and its project file, with the datasets that they describe."""

    def __init__(
        self, arguments: Settings, project: Project | None, create_dataset: Callable[..., Dataset]
    ) -> None:
        self.project = project
        self._explicit_arguments = arguments
        self._create_dataset = create_dataset
        self._datasets: dict[str | None, Dataset] = {}
        self._lock = Lock()

    def get_load_arguments(self, command: str | None = None) -> dict[str, Any]:
        if not (project := self.project):
            return dict(self._explicit_arguments)
        settings = project.get_settings(command)
        settings = {key: settings[key] for key in settings if key in project.keys.load_keys}
        return merge_settings(settings, self._explicit_arguments)

    def get_dataset(self, command: str | None = None) -> Dataset:
        """A command has a dataset of its own only if its table changes how the data is read."""
        project = self.project
        settings = project.command_settings.get(command or "", {}) if project else {}
        if not project or settings.keys().isdisjoint(project.keys.load_keys):
            command = None
        with self._lock:
            if command not in self._datasets:
                self._datasets[command] = self._create_dataset(**self.get_load_arguments(command))
            return self._datasets[command]

    def close(self) -> None:
        for dataset in list(self._datasets.values()):
            dataset.close()


def list_commands(network_class: type) -> dict[str, Any]:
    """The methods that have a table in a project file, by name."""
    methods = _list_configured_methods(network_class)
    return {name: methods[name] for name in methods if name not in _COMMAND_ALIASES}


def configure_methods[Class: type](network_class: Class) -> Class:
    """Make each command's method take its omitted arguments from the network's project file."""
    for name, method in _list_configured_methods(network_class).items():
        setattr(network_class, name, _configure_method(_COMMAND_ALIASES.get(name, name), method))
    return network_class


def _list_configured_methods(network_class: type) -> dict[str, Any]:
    return {
        name: member
        for name, member in vars(network_class).items()
        if isfunction(member) and not name.startswith("_") and name not in _UNCONFIGURED_METHODS
    }


def _configure_method(command: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        configuration = self._configuration
        if not (configuration and configuration.project):
            return method(self, *arguments, **keywords)
        # It has no project file, so one method may call another without applying that twice.
        network = type(self)(configuration.get_dataset(command), self._handle_result)
        method_signature = signature(method)
        call = method_signature.bind_partial(network, *arguments, **keywords)
        settings = configuration.project.get_settings(command)
        defaults = {}
        for name, parameter in method_signature.parameters.items():
            if name in settings and parameter.kind != Parameter.VAR_POSITIONAL:
                defaults[name] = settings[name]
            elif f"no_{name}" in settings:
                defaults[name] = not settings[f"no_{name}"]
        call.arguments.update(merge_settings(defaults, call.arguments))
        return method(*call.args, **call.kwargs)

    return wrapper
