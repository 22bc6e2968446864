"""The gateway half."""

from collections.abc import Callable
from pathlib import Path

from tensorgate.plugin import Backend, ModelSource, Requirements, hookimpl
from tensorgate_tabular.files import files_of, model_file
from tensorgate_tabular.versions import packages_for


class _Tabular(Backend):
    def recognize(self, path: Path) -> int:
        return (2 if path.is_dir() else 10) * bool(files_of(path, self.name))

    def requirements_for(self, source: ModelSource) -> Requirements:
        """Asks for the releases that saved the file, since others may load it and answer wrongly."""
        file = model_file(source.path, self.name) if files_of(source.path, self.name) else source.path
        saved_by = packages_for(file) + ["skops"] * (file.suffix.lower() == ".skops")
        stems = tuple(line.partition("==")[0].removesuffix("-cpu") for line in saved_by)
        others = [name for name in self.requirements.packages if name.removesuffix("-cpu") not in stems]
        return Requirements((*saved_by, *others))


class SklearnBackend(_Tabular):
    name = "sklearn"
    runner = "tensorgate_tabular.estimators:EstimatorRunner"
    requirements = Requirements(("scikit-learn", "pandas"))

    def runs_code(self, source: ModelSource) -> bool:
        return model_file(source.path, self.name).suffix.lower() != ".skops"


class XgboostBackend(_Tabular):
    name = "xgboost"
    runner = "tensorgate_tabular.boosters:XgboostRunner"
    requirements = Requirements(("xgboost-cpu", "pandas"))


class LightgbmBackend(_Tabular):
    name = "lightgbm"
    runner = "tensorgate_tabular.boosters:LightgbmRunner"
    requirements = Requirements(("lightgbm", "pandas"))


@hookimpl
def register_backends(register: Callable[[Backend], None]) -> None:
    for backend in (SklearnBackend, XgboostBackend, LightgbmBackend):
        register(backend())
