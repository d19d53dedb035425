"""Preparing, its steps, and the Chamfer distance, beside the libraries that do the same."""

import shutil
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh
from scipy.spatial import KDTree

import gen3d
from gen3d.evaluation.generation import chamfer_matrix
from gen3d.formats.read import read
from gen3d.formats.shapes import Mesh
from gen3d.geometry.render import CAMERAS, render_views
from gen3d.geometry.sample import sample_points
from gen3d.geometry.skin import unit_mesh
from gen3d.geometry.voxelise import voxelise
from rows import Row, rate

Steps = dict[str, Callable[[Any], object]]  # reading takes a path, and the others a mesh in the unit frame
CELLS, POINTS, PIXELS = 32, 2048, 64


def rays() -> np.ndarray:
    """An origin and a direction [12·64², 6] for each pixel of the twelve views."""
    across = (np.indices((PIXELS, PIXELS)).reshape(2, -1).T * 2 + 1) / PIXELS - 1
    origins = across @ CAMERAS[:, :2] + 2 * CAMERAS[:, 2:]
    return np.concatenate([origins, np.broadcast_to(-CAMERAS[:, 2:], origins.shape)], 2).reshape(-1, 6)


def with_gen3d() -> Steps:
    return {
        "Reading": read,
        "Voxelising": lambda mesh: voxelise(mesh, CELLS),
        "Sampling": lambda mesh: sample_points(mesh, POINTS),
        "Rendering": lambda mesh: render_views(mesh, PIXELS),
    }


def with_trimesh() -> Steps:
    """Its voxeliser is left out, being over a hundred times slower than the others."""

    def wrapped(mesh: Mesh) -> trimesh.Trimesh:
        return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)

    return {
        "Reading": lambda path: trimesh.load_mesh(path, process=False),
        "Sampling": lambda mesh: wrapped(mesh).sample(POINTS),
    }


def with_open3d() -> Steps:
    import open3d as o3d

    cast = o3d.core.Tensor(rays().astype(np.float32))
    voxelised = o3d.geometry.VoxelGrid.create_from_triangle_mesh_within_bounds

    def wrapped(mesh: Mesh) -> Any:
        vectors = o3d.utility
        return o3d.geometry.TriangleMesh(
            vectors.Vector3dVector(mesh.vertices), vectors.Vector3iVector(mesh.faces)
        )

    def render(mesh: Mesh) -> object:
        scene = o3d.t.geometry.RaycastingScene(nthreads=1)
        scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))
        return scene.cast_rays(cast, nthreads=1)

    return {
        "Reading": lambda path: o3d.io.read_triangle_mesh(str(path)),
        "Voxelising": lambda mesh: voxelised(wrapped(mesh), 2 / CELLS, [-1] * 3, [1] * 3),
        "Sampling": lambda mesh: wrapped(mesh).sample_points_uniformly(POINTS),
        "Rendering": render,
    }


def with_point_cloud_utils() -> Steps:
    import point_cloud_utils as pcu

    origins, directions = map(np.ascontiguousarray, np.split(rays(), 2, 1))

    def sample(mesh: Mesh) -> object:
        places = pcu.sample_mesh_random(mesh.vertices, mesh.faces, POINTS)
        return pcu.interpolate_barycentric_coords(mesh.faces, *places, mesh.vertices)

    return {
        "Reading": lambda path: pcu.load_mesh_vf(str(path)),
        "Voxelising": lambda mesh: pcu.voxelize_triangle_mesh(
            mesh.vertices, mesh.faces, 2 / CELLS, [0.0] * 3
        ),
        "Sampling": sample,
        "Rendering": lambda mesh: pcu.ray_mesh_intersection(mesh.vertices, mesh.faces, origins, directions),
    }


def per_core(step: Callable[[Any], object], inputs: list[Any]) -> float:
    step(inputs[0])
    return rate(len(inputs), lambda: [step(x) for x in inputs], time.process_time)


def step_rows(paths: list[Path]) -> Iterator[Row]:
    peers = {"trimesh": with_trimesh, "open3d": with_open3d, "point_cloud_utils": with_point_cloud_utils}
    peers = {name: steps() for name, steps in peers.items() if find_spec(name)}
    meshes = [unit_mesh(read(path), "z")[1] for path in paths]
    # Not every peer reads ModelNet's glued header.
    clean = [path for path in paths if path.read_bytes().split()[0] == b"OFF"]
    for name, step in with_gen3d().items():
        inputs = clean if name == "Reading" else meshes
        if theirs := {peer: per_core(steps[name], inputs) for peer, steps in peers.items() if name in steps}:
            yield Row(f"{name}, on one core", per_core(step, inputs), theirs)


def chamfer_row(paths: list[Path], device: str) -> Row:
    clouds = np.stack([sample_points(unit_mesh(read(path), "z")[1], POINTS) for path in paths[:24]])

    def by_trees() -> object:
        trees = [KDTree(cloud) for cloud in clouds]
        return [np.square(tree.query(clouds, workers=-1)[0]).mean(1) for tree in trees]

    def by_cdist() -> object:
        points = torch.from_numpy(clouds).to(device)
        return [torch.cdist(points, cloud[None]).amin(2).square().mean(1).cpu() for cloud in points]

    peers = {"SciPy's KD-trees": by_trees} | ({} if device == "cpu" else {"`torch.cdist`": by_cdist})
    pairs = len(clouds) * (len(clouds) - 1) // 2
    for warming in (*peers.values(), lambda: chamfer_matrix(clouds)):
        warming()
    theirs = {name: rate(pairs, peer) for name, peer in peers.items()}
    return Row("Chamfer distance, pairs", rate(pairs, lambda: chamfer_matrix(clouds)), theirs)


def rows(work: Path, meshes: Path, device: str) -> Iterator[Row]:
    paths = sorted(meshes.rglob("*.off"))
    paths = paths[:: max(1, len(paths) // 40)]
    yield from step_rows(paths)
    (work / "files").mkdir()
    copies = [shutil.copy(path, work / "files" / f"{i}.off") for i, path in enumerate(paths * 3)]
    theirs = rate(len(copies), lambda: [trimesh.load_mesh(path, process=False) for path in copies])
    gen3d.prepare(paths[0], out=work / "warm")
    ours = rate(len(copies), lambda: gen3d.prepare(work / "files", out=work / "prepared"))
    yield Row("`prepare`", ours, {"trimesh, reading alone": theirs})
    yield chamfer_row(paths, device)
