"""The Python half of the packed launcher: imports the other modules from text, and only when needed."""

import sys

SOURCES: "dict[str, str]" = {}  # filled in when packed


class Loader:
    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if name not in SOURCES:
            return None
        return type(sys.__spec__)(name, self, is_package=name == "probe")  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"]
        exec(compile(SOURCES[name], name, "exec"), vars(module))


if __name__ == "__main__":
    sys.meta_path.insert(0, Loader())  # type: ignore[arg-type]
    if sys.argv[1] == "save":
        __import__("probe.inherited_state").inherited_state.save(sys.argv[2])
    elif sys.argv[1] == "adopt":
        launcher = __import__("probe.launcher").launcher
        if sys.argv[2:]:  # else the doorman only tries this Python
            launcher.adopt(*sys.argv[2:])
    else:
        __import__("probe.launcher").launcher.main(sys.argv[2], sys.argv[3:])
