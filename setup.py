import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Build front ends keep the source folder off the path.
sys.path.insert(0, str(Path(__file__).resolve().parent))

from build_native import build_extension


class BuildWithNinja(build_ext):
    def run(self) -> None:
        super().run()
        # Python started in the checkout imports that folder, not the installed package.
        self.copy_extensions_to_source()

    def build_extension(self, extension: Extension) -> None:
        # Not pip's temporary folder, so that a second install compiles only what changed.
        build_extension(Path(self.get_ext_fullpath(extension.name)), Path("build", "native"))


setup(
    ext_modules=[Extension("coco_loss._native", sources=[])], cmdclass={"build_ext": BuildWithNinja}
)
