"""GROMACS's `mdrun` on a box of water, with energies verified against its CPU code."""

import os
import re
import shutil
from pathlib import Path

from external import find_in_output, run_command
from harness import Config, Trial, UnsupportedError, verify_close

# The edge in nanometres of spc216.gro, GROMACS's equilibrated box of 216 water molecules.
TILE_EDGE = 1.86206
TOPOLOGY = """#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spc.itp"
[ system ]
water
[ molecules ]
"""
PARAMETERS = """dt = 0.002
nsteps = {step_count}
coulombtype = {coulomb_type}
epsilon-rf = 0
nstenergy = {step_count}
tcoupl = v-rescale
tc-grps = System
tau-t = 0.1
ref-t = 300
ld-seed = 1
gen-vel = yes
gen-seed = 1
"""


def find_executable(backend: str) -> str:
    """The first `gmx` on the PATH that was built for `backend`. A build has one GPU backend."""
    for directory in os.get_exec_path():
        executable = shutil.which("gmx", path=directory)
        if executable and re.search(
            rf"GPU support:\s+{backend}", run_command(executable, "--version")
        ):
            return str(Path(executable).absolute())
    raise UnsupportedError(f"gmx built with {backend}")


def prepare_simulation(config: Config, coulomb_type: str, offload_options: list[str]) -> Trial:
    """The trial returns the seconds per step of the second half of a run, as GROMACS logs them."""
    if not config.is_gpu:
        raise UnsupportedError("a GPU, because GROMACS uses no other type of OpenCL device")
    executable = find_executable("CUDA" if config.uses_cuda else "OpenCL")
    # GROMACS otherwise rejects OpenCL on NVIDIA's GPUs from Volta on.
    os.environ["GMX_GPU_DISABLE_COMPATIBILITY_CHECK"] = "1"
    os.environ["GMX_MAXBACKUP"] = "-1"
    tile_count, step_count = (5, 2000) if config.is_large else (2, 6000)

    def run_tool(*arguments: object, stdin: str = "") -> None:
        run_command(executable, *arguments, directory=config.directory, stdin=stdin)

    def read_potential_energies() -> list[float]:
        run_tool("energy", "-xvg", "none", stdin="Potential\n")
        lines = config.get_path("energy.xvg").read_text().splitlines()
        return [float(line.split()[1]) for line in lines]

    config.get_path("topol.top").write_text(TOPOLOGY)
    parameters = PARAMETERS.format(step_count=step_count, coulomb_type=coulomb_type)
    config.get_path("grompp.mdp").write_text(parameters)
    run_tool("solvate", "-cs", "-box", TILE_EDGE * tile_count, "-o", "conf.gro", "-p", "topol.top")
    run_tool("grompp")
    mdrun = ["mdrun", "-ntmpi", "1", "-noconfout", "-notunepme"]
    run_tool(*mdrun, "-nb", "cpu", "-nsteps", "0")
    expected_energy = read_potential_energies()[0]

    def run_trial() -> float:
        run_tool(*mdrun, "-resethway", "-gpu_id", config.device_index, *offload_options)
        log = config.get_path("md.log").read_text()
        pattern = rf"#{config.device_index}: (?:name:|NVIDIA) (.*?), (?:vendor:|compute cap)"
        config.verify_device(find_in_output(pattern, log))
        first_energy, last_energy = read_potential_energies()
        verify_close(first_energy, expected_energy, 1e-4)
        # The water starts in equilibrium, so its energy only fluctuates.
        verify_close(last_energy, expected_energy, 0.03)
        return float(find_in_output(r"^\s+Time:\s+\S+\s+(\S+)", log)) / (step_count / 2)

    return run_trial


def prepare_pme(config: Config) -> Trial:
    return prepare_simulation(config, "PME", ["-nb", "gpu", "-pme", "gpu"])


def prepare_reaction_field(config: Config) -> Trial:
    return prepare_simulation(config, "Reaction-Field", ["-nb", "gpu"])
