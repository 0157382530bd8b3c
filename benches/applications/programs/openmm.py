"""OpenMM's molecular dynamics, with forces verified against its Reference platform."""

from pathlib import Path
from typing import Any

import openmm
from openmm import Vec3, app, unit

from harness import Config, Trial, UnsupportedError, create_trial, ensure, verify_close

KELVIN = 300
PICOSECONDS_PER_STEP = 0.002
# In kJ/(mol K).
GAS_CONSTANT = 0.00831446


def load_solvated_protein() -> Any:
    """The villin headpiece in water, 8,867 atoms, which OpenMM installs for its own test."""
    structure = app.PDBFile(str(Path(app.__file__).parent / "data" / "test.pdb"))
    return app.Modeller(structure.topology, structure.positions)


def load_protein() -> Any:
    model = load_solvated_protein()
    model.deleteWater()
    model.delete([residue for residue in model.topology.residues() if len(residue) == 1])
    return model


def create_context(config: Config, system: Any, integrator: Any) -> Any:
    name = "CUDA" if config.uses_cuda else "OpenCL"
    try:
        platform = openmm.Platform.getPlatformByName(name)
    except openmm.OpenMMException as error:
        raise UnsupportedError(f"OpenMM's {name} platform") from error
    properties = {"DeviceIndex": str(config.device_index)}
    if not config.uses_cuda:
        properties["OpenCLPlatformIndex"] = "0"
    context = openmm.Context(system, integrator, platform, properties)
    config.verify_device(platform.getPropertyValue(context, "DeviceName"))
    return context


def get_forces(context: Any) -> Any:
    forces = context.getState(getForces=True).getForces(asNumpy=True)
    return forces.value_in_unit_system(unit.md_unit_system)


def prepare_simulation(config: Config, system: Any, positions: Any, step_count: int) -> Trial:
    """The trial continues the simulation, and returns the seconds per step."""
    integrator = openmm.LangevinMiddleIntegrator(KELVIN, 1, PICOSECONDS_PER_STEP)
    integrator.setRandomNumberSeed(1)
    context = create_context(config, system, integrator)
    context.setPositions(positions)
    context.setVelocitiesToTemperature(KELVIN, 1)
    reference_platform = openmm.Platform.getPlatformByName("Reference")
    reference = openmm.Context(system, openmm.VerletIntegrator(1), reference_platform)
    degrees_of_freedom = 3 * system.getNumParticles() - system.getNumConstraints()

    def run_steps() -> Any:
        integrator.step(step_count)
        return context.getState(getEnergy=True, getPositions=True)

    def verify_state(state: Any) -> None:
        kinetic_energy = state.getKineticEnergy().value_in_unit(unit.kilojoule_per_mole)
        kelvin = 2 * kinetic_energy / (degrees_of_freedom * GAS_CONSTANT)
        ensure(KELVIN / 3 < kelvin < KELVIN * 2, f"wrong result: the temperature is {kelvin} K")
        reference.setPositions(state.getPositions(asNumpy=True))
        verify_close(get_forces(context), get_forces(reference), 1e-3)

    trial = create_trial(run_steps, verify_state)
    return lambda: trial() / step_count


def minimize_energy(system: Any, positions: Any) -> Any:
    """Removes the overlaps that solvation leaves at the box's faces, without using the device."""
    platform = openmm.Platform.getPlatformByName("CPU")
    context = openmm.Context(system, openmm.VerletIntegrator(1), platform)
    context.setPositions(positions)
    openmm.LocalEnergyMinimizer.minimize(context, maxIterations=50)
    return context.getState(getPositions=True).getPositions()


def prepare_implicit_solvent(config: Config) -> Trial:
    copy_count, step_count = config.select_size(gpu=((1, 2000), (8, 500)), cpu=((1, 10), (2, 4)))
    protein, model = load_protein(), load_protein()
    for index in range(1, copy_count):
        offset = Vec3(index & 1, index >> 1 & 1, index >> 2) * 4 * unit.nanometer
        model.add(protein.topology, [position + offset for position in protein.positions])
    force_field = app.ForceField("amber14-all.xml", "implicit/obc2.xml")
    system = force_field.createSystem(model.topology, app.NoCutoff, constraints=app.HBonds)
    return prepare_simulation(config, system, model.positions, step_count)


def prepare_pme(config: Config) -> Trial:
    # The box's edge in nanometres; `None` is the protein with the water that it comes in.
    box_edge, step_count = config.select_size(
        gpu=((None, 1000), (7.0, 1000)), cpu=((2.1, 10), (3.0, 5))
    )
    force_field = app.ForceField("amber14-all.xml", "amber14/tip3p.xml")
    if box_edge is None:
        model = load_solvated_protein()
    else:
        # The protein does not fit in a CPU's boxes.
        model = load_protein() if config.is_gpu else app.Modeller(app.Topology(), [])
        model.addSolvent(force_field, boxSize=Vec3(box_edge, box_edge, box_edge))
    system = force_field.createSystem(model.topology, app.PME, constraints=app.HBonds)
    return prepare_simulation(config, system, minimize_energy(system, model.positions), step_count)
