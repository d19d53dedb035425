"""One L-shaped solid, written in every format and in awkward ways, whole and broken."""

import base64
import io
import json
import random
import struct
import zipfile

import numpy as np
import pytest

from gen3d.commands.inspect import inspect
from gen3d.errors import ShapeError
from gen3d.formats.read import read

# Area 13, volume 2. A fan from the first corner of either cap would leave the outline.
OUTLINE = [(4, -1), (2, -1), (2, 0), (1, 0), (1, -2), (4, -2)]
V = np.array([(x, y, z) for z in (0.25, 0.75) for x, y in OUTLINE])
BOUNDS = [[1, -2, 0.25], [4, 0, 0.75]]
SIDES = [[i, (i + 1) % 6, (i + 1) % 6 + 6, i + 6] for i in range(6)]
POLYGONS = [*SIDES, [0, 5, 4, 3, 2, 1], [6, 7, 8, 9, 10, 11]]
FANS = [*SIDES, [1, 0, 5, 4, 3, 2], [7, 8, 9, 10, 11, 6]]
TRIANGLES = [[p[0], p[i], p[i + 1]] for p in FANS for i in range(1, len(p) - 1)]
CORNERS = V[TRIANGLES]


def lines(rows, before="", between=" ", after=""):
    return "".join(before + between.join(f"{x:.12g}" for x in row) + after + "\n" for row in rows)


def off(faces=POLYGONS, vertices=V, head="OFF\n"):
    return f"{head}{len(vertices)} {len(faces)} 0\n" + lines(vertices) + lines([len(f), *f] for f in faces)


def obj(faces=POLYGONS, form="{}", base=1):
    return lines(V, "v ") + "".join("f " + " ".join(form.format(i + base) for i in f) + "\n" for f in faces)


def ply(order=None, faces=POLYGONS, element="face"):
    """With the coordinates out of order, another list in each face, and another element first."""
    kind = {None: "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    head = f"ply\nformat {kind} 1.0\ncomment pièce\nelement camera 1\nproperty list uchar uchar name\n"
    head += "element vertex 12\nproperty float z\nproperty uchar red\nproperty double x\nproperty float32 y\n"
    head += f"element {element} {len(faces)}\nproperty list uchar float uv\n"
    head += "property list ushort int vertex_indices\nproperty uchar red\nend_header\n"
    records = [("BBB", (2, 7, 7))] + [("fBdf", (z, 9, x, y)) for x, y, z in V]
    records += [(f"BfH{len(f)}iB", (1, 0.5, len(f), *f, 9)) for f in faces]
    if order is None:
        return head + lines(values for _, values in records)
    return head.encode() + b"".join(struct.pack(order + form, *values) for form, values in records)


def stl(corners=CORNERS, count=None):
    body = b"".join(struct.pack("<12x9f2x", *facet.ravel()) for facet in corners)
    return struct.pack("<80sI", b"solid L", len(corners) if count is None else count) + body


def gltf(positions, indices=None, node=None, mode=4, **more):
    """Positions are interleaved with a spare value."""
    blob = np.c_[positions, np.ones(len(positions))].astype("<f4").tobytes()
    primitive = {"attributes": {"POSITION": 0}, "mode": mode}
    views = [{"buffer": 0, "byteLength": len(blob), "byteStride": 16}]
    accessors = [{"bufferView": 0, "componentType": 5126, "count": len(positions), "type": "VEC3"}]
    if indices is not None:
        primitive["indices"] = 1
        views.append({"buffer": 0, "byteOffset": len(blob), "byteLength": np.size(indices)})
        accessors.append(
            {"bufferView": 1, "componentType": 5121, "count": np.size(indices), "type": "SCALAR"}
        )
        blob += np.array(indices, np.uint8).tobytes()
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, **(node or {})}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"uri": "data:application/octet-stream;base64," + base64.b64encode(blob).decode()}],
    }
    return json.dumps(document | more)


def glb(text):
    document = json.loads(text)
    blob = base64.b64decode(document["buffers"][0].pop("uri").partition(",")[2])
    head = json.dumps(document).encode()
    start = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(head) + len(blob), len(head), b"JSON")
    return start + head + struct.pack("<I4s", len(blob), b"BIN") + blob


def threemf(component='objectid="1" p:path="/3D/part.model" transform="0 1 0 -1 0 0 0 0 1 0 0 0"', first=""):
    """The mesh is in a part of its own, turned by its component and moved by its item."""
    model = first + '<model xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02" xmlns:p="p">'
    mesh = "".join(f'<vertex x="{y}" y="{-x}" z="{z - 5}"/>' for x, y, z in V)
    mesh += "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}"/>' for a, b, c in TRIANGLES)
    item = '<item objectid="2" transform="1 0 0 0 1 0 0 0 1 0 0 5"/>'
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("_rels/.rels", '<R><Relationship Target="/3D/Main.model" Type="x/3dmodel"/></R>')
        archive.writestr(
            "3D/main.model", f'{model}<object id="2"><component {component}/></object>{item}</model>'
        )
        archive.writestr("3D/part.model", f'{model}<object id="1">{mesh}</object></model>')
    return stream.getvalue()


def pcd(kind):
    table = np.c_[np.zeros(13), np.r_[V, [[np.nan] * 3]]].astype("<f4")
    head = f"# .PCD\nFIELDS rgb x y z\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nPOINTS 13\nDATA {kind}\n"
    if kind == "ascii":
        return head + lines(table)
    if kind == "binary":
        return head.encode() + table.tobytes()
    rest = table[:, 1:].T.tobytes()
    packed = b"\0\0" + bytes([7 << 5, 51 - 9, 0])  # one zero, then 51 copies of the byte before
    packed += b"".join(bytes([11]) + rest[i : i + 12] for i in range(0, len(rest), 12))
    return head.encode() + struct.pack("<II", len(packed), table.nbytes) + packed


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


TEXT_STL = "solid L\n" + "".join(
    f"facet normal 0 0 0\nouter loop\n{lines(facet, ' vertex ')}endloop\nendfacet\n" for facet in CORNERS
)
TEXT_STL += "endsolid L\n"
STRIP = [i for a, b, c in TRIANGLES for i in (a, a, a, a, a, c, b, b)][1:]
NESTED = [{"translation": [0, 0, 5], "children": [1]}, {"mesh": 0, "rotation": [0, 0, 0.5**0.5, 0.5**0.5]}]
DOUBLING = [{"children": [i + 1, i + 1]} for i in range(40)] + [{"mesh": 0}]
BINVOX = b"#binvox 1\ndim 2 2 2\ntranslate 1 2 3\nscale 4\ndata\n\0\1\1\1\0\6"
MESHES = {
    "plain.off": off(),
    "glued.off": off(head="OFF"),
    "no keyword.off": off(head="# no keyword\n"),
    "colours.off": off(head="COFF # pièce\n").replace("5\n", "5 9 9 9 9 # red\n", 6),
    "one line.off": off().replace("\n", " "),
    "stray.off": off(vertices=np.r_[V, [[90, 90, 90], [np.nan] * 3]]),
    "two sides.off": off(POLYGONS + [p[::-1] for p in POLYGONS] + [[0, 0, 1], [1, 2]]),
    "plain.obj": obj(),
    "references.obj": "mtllib gone.mtl\nvt 0 0\nvn 0 0 1\n" + obj(form="{}/1/1"),
    "backward.obj": "".join(lines(facet, "v ") + "f -3 -2 -1\n" for facet in CORNERS),
    "joined.obj": obj(form="{} \\\n").replace("\\\n\n", "\n"),
    "glued join.obj": obj(form="{}//1\\\n").replace("\\\n\n", "\n"),
    "backslashes.obj": obj().replace("\nf", "\ng part\\\n# C:\\models\\\nusemtl a \\\nf"),
    "commented.obj": obj().replace("\n", " # C:\\\n"),
    "decimal commas.obj": obj().replace(".", ","),
    "text.ply": ply(),
    "little.ply": ply("<"),
    "big.ply": ply(">"),
    "strips.ply": ply("<", [[i for face in TRIANGLES for i in (*face, -1)]], "tristrips"),
    "text.stl": TEXT_STL,
    "one line.stl": TEXT_STL.replace("\n", " "),
    "binary.stl": stl() + b"\r\n",
    "uncounted.stl": stl(count=0),
    "two sides.stl": stl(np.r_[CORNERS, CORNERS[:, ::-1]]),
    "plain.gltf": gltf(V, TRIANGLES),
    "unindexed.glb": glb(gltf(CORNERS.reshape(-1, 3))),
    "strip.glb": glb(gltf(V, STRIP, mode=5)),
    "nested.glb": glb(gltf(np.c_[V[:, 1], -V[:, 0], V[:, 2] - 5], TRIANGLES, nodes=NESTED)),
    "mirrored.glb": glb(gltf(V * [-1, 1, 1], np.fliplr(TRIANGLES), {"scale": [-1, 1, 1]})),
    "matrix.glb": glb(gltf(V - [1, 2, 3], TRIANGLES, {"matrix": [*np.eye(4)[:3].ravel(), 1, 2, 3, 1]})),
    "parts.3mf": threemf(),
}
CLOUDS = {
    "plain.xyz": lines(V),
    "normals.txt": lines(V, between=",", after=",0,0,1"),
    "spaced.csv": lines(V, between=", "),
    "german.csv": "sep=;\nScan 1;;\n;;\nX (mm);Y (mm);Z (mm)\n" + lines(V, between=";").replace(".", ","),
    "quoted.csv": "x,y,z\n" + lines(V, '"', '","', '"').replace(".", ","),
    "commas.xyz": lines(V).replace(".", ","),
    "shuffled.csv": "id,name,z,x,y\n" + "".join(f'{i},"a, b",{z},{x},{y}\n' for i, (x, y, z) in enumerate(V)),
    "pandas.csv": ",0,1,2\n" + lines(np.c_[range(12), V], between=","),
    "pandas bare.csv": "0,1,2\n" + lines(V, between=","),
    "cloudcompare.txt": "//Z X Y\n12\n" + lines(V[:, [2, 0, 1]]),
    "aligned.xyz": lines(V, "\t", "\t\t"),
    "mixed gaps.xyz": lines(V[:2], between="\t") + lines(V[2:]),
    "commented.xyz": "# columns: x y z nx ny nz\n" + lines(V, after=" 0 0 1"),
    "named rows.csv": "name,x,y,z\n" + lines(V[:1], "7,", ",") + lines(V[1:], "a,", ","),
    "two scans.pts": "5\n" + lines(V[:5], after=" 9") + "7\n" + lines(V[5:], after=" 9"),
    "no faces.obj": obj([]),
    "no faces.off": off([]),
    "no faces.ply": ply(">", []),
    "no faces.glb": glb(gltf(V, mode=0)),
    "text.pcd": pcd("ascii"),
    "binary.pcd": pcd("binary"),
    "packed.pcd": pcd("binary_compressed"),
    "columns.npy": npy(np.asfortranarray(np.c_[V, V], ">f4")),
}
BROKEN = {
    "empty.obj": ("", "empty"),
    "page.stl": ("<!DOCTYPE html><p>Sign in", "web page"),
    "pointer.ply": ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "part.step": ("ISO-10303-21;", "not read"),
    "cut.off": (off()[:-30], "line 20: cut off"),
    "lying.off": (off().replace("12 8", f"{10**12} 8"), "line 2: cut off"),
    "modest.off": (off().replace("12 8", "12 6"), "line 21: more follows"),
    "range.off": (off([[0, 1, 12]]), "line 15: .*index"),
    "point.off": (off(vertices=V * 0), "no size"),
    "cut.obj": (obj() + "f 1 2", "line 21: cut off"),
    "cut corner.obj": (obj(form="{}/1/1")[:-3], "line 20: cut off"),
    "unfilled.obj": (obj() + "\0" * 99, "cut off"),
    "error cell.csv": ("x,y,z\n#N/A,2,3\n1,2,3\n4,5,6\n", "line 2"),
    "zero.obj": (obj(base=0), "line 13: .*count from 1"),
    "word.obj": (obj().replace("0.75", "0.7.5", 1), "line 7: .*not a number"),
    "nurbs.obj": (obj([]) + "surf 0 1 0 1 1 2 3 4\n", "line 13: free-form"),
    "cut text.ply": (ply()[:-9], "line 36"),
    "cut.ply": (ply("<")[:-9], "cut off"),
    "lying.ply": (ply("<").replace(b"vertex 12", b"vertex 99999999999"), "cut off"),
    "cut text.stl": (TEXT_STL[:-11], "line 141: cut off"),
    "lying.stl": (stl(count=2**32 - 1), "cut off"),
    "modest.stl": (stl(count=5), "holds 20"),
    "cut.glb": (glb(gltf(V))[:-9], "cut off"),
    "lying.gltf": (gltf(V).replace('"count": 12', '"count": 99999999999'), "cut off"),
    "draco.gltf": (gltf(V, extensionsRequired=["KHR_draco_mesh_compression"]), "Draco"),
    "loop.gltf": (gltf(V, node={"children": [0]}), "contains itself"),
    "doubling.gltf": (gltf(V, nodes=DOUBLING), "limit"),
    "above.gltf": (gltf(V, buffers=[{"uri": "..%2Fa.bin"}]), "outside"),
    "absolute.gltf": (gltf(V, buffers=[{"uri": "/a.bin"}]), "outside"),
    "remote.gltf": (gltf(V, buffers=[{"uri": "https://example.invalid/a.bin"}]), "outside"),
    "alone.gltf": (gltf(V, buffers=[{"uri": "a.bin"}]), "a.bin"),
    "loop.3mf": (threemf('objectid="2"'), "contains itself"),
    "entities.3mf": (threemf(first='<!DOCTYPE a [<!ENTITY b "c">]>'), "document type"),
    "cut.3mf": (threemf()[:-40], "cut off"),
    "cut.pcd": (pcd("binary")[:-9], "cut off"),
    "cut.pts": ("13\n" + lines(V), "cut off"),
    "cut.xyz": (lines(V) + "1 2", "line 13"),
    "short first.xyz": ("1 2\n" + lines(V), "line 1:"),
    "gap.csv": ("x,y,z,w\n1,2,3,4\n1,,3,4\n", "line 3"),
    "bare commas.csv": ("x,y,z\n1,5,2,5,3,5\n4,5,2,5,3,5\n", "line 2: .*decimal commas"),
    "thousands.csv": ("x;y;z\n1,250;2;3\n4;5;6\n", "line 2: .*thousands"),
    "numbered.xyz": (lines(np.c_[range(12), V]), "number the rows"),
    "cut.npy": (npy(V)[:-9], "cut off"),
    "pickle.npy": (npy(np.array([{}])), "pickled"),
    "distances.npy": (npy(np.linspace(-1, 1, 64).reshape(4, 4, 4)), "distance field"),
    "cut.binvox": (BINVOX[:-2], "cut off"),
    "lying.binvox": (BINVOX.replace(b"2 2 2", b"9999 9999 9999"), "limit"),
}
SAVED_AGAIN = {
    "as it is": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode("latin-1"),
    "upper": lambda text: (text if text[0] == "{" else text.upper()).rstrip().encode("utf-16"),
}


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def forms(content):
    return [save(content) for save in SAVED_AGAIN.values()] if isinstance(content, str) else [content]


@pytest.mark.parametrize("name", MESHES)
def test_a_mesh_has_the_right_bounds_area_and_side_out(tmp_path, name):
    for content in forms(MESHES[name]):
        path = saved(tmp_path, name.upper(), content)
        found, mesh = inspect(path), read(path)
        assert (found["kind"], found["vertices"], found["faces"]) == ("mesh", 12, 20)
        assert np.allclose(found["bounds"], BOUNDS)
        assert found["area"] == pytest.approx(13)
        assert np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6 == pytest.approx(2)
        assert mesh.up == {".glb": "y", "gltf": "y", ".3mf": "z"}.get(name[-4:])


@pytest.mark.parametrize("name", CLOUDS)
def test_a_cloud_has_exactly_its_points(tmp_path, name):
    for content in forms(CLOUDS[name]):
        assert np.array_equal(read(saved(tmp_path, name, content)).points, V)


@pytest.mark.parametrize("row", ["1.234,5;-2.000;3", '"1,234.5","-2,000",3', "1 234,5\t−2 000\t3"])
def test_grouped_thousands_are_read_where_the_table_proves_them(tmp_path, row):
    other = "1;2;3".replace(";", next(mark for mark in ";\t," if mark in row))
    assert read(saved(tmp_path, "a.csv", f"{row}\n{other}\n")).points[0].tolist() == [1234.5, -2000, 3]


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_by_name_and_cause(tmp_path, name):
    content, cause = BROKEN[name]
    with pytest.raises(ShapeError, match=f"{name}: .*{cause}"):
        read(saved(tmp_path, name, content))


@pytest.mark.parametrize(
    ("limit", "cause"), [("limits.FILE_BYTES", "limit is 99"), ("read.UNWRITTEN", "zero bytes")]
)
def test_an_oversized_file_is_refused(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(f"gen3d.formats.{limit}", 99)
    with pytest.raises(ShapeError, match=cause):
        read(saved(tmp_path, "a.off", off() + "\0" * 9999))


def test_binvox_is_stored_x_z_y(tmp_path):
    found = inspect(saved(tmp_path, "a.binvox", BINVOX), up="x")
    assert (found["bounds"], found["cells"], found["up"]) == ([[1, 4, 3], [3, 6, 5]], 1, "x")


def test_gltf_applies_sparse_values_morphs_skins_and_instances(tmp_path):
    document = json.loads(gltf(V, TRIANGLES))

    def add(values, kind, code=5126):
        blob = np.array(values, {5126: "<f4", 5121: "u1"}[code]).tobytes()
        document["buffers"].append({"uri": "data:," + base64.b64encode(blob).decode()})
        document["bufferViews"].append({"buffer": len(document["buffers"]) - 1, "byteLength": len(blob)})
        view = {"bufferView": len(document["bufferViews"]) - 1, "componentType": code}
        document["accessors"].append({**view, "count": len(values), "type": kind})
        return len(document["accessors"]) - 1

    def bounds():
        return inspect(saved(tmp_path, "a.gltf", json.dumps(document)))["bounds"]

    where, lift = (document["accessors"][i] for i in (add([6], "SCALAR", 5121), add([[0, 0, 2]], "VEC3")))
    sparse = {"count": 1, "indices": where, "values": lift}
    document["accessors"].append({"componentType": 5126, "count": 12, "type": "VEC3", "sparse": sparse})
    primitive = document["meshes"][0]["primitives"][0]
    primitive["targets"] = [{"POSITION": len(document["accessors"]) - 1}]
    document["meshes"][0]["weights"] = [0.5]
    assert bounds() == [[1, -2, 0.25], [4, 0, 1.75]]

    copies = {"attributes": {"TRANSLATION": add([[0, 0, 0], [10, 0, 0]], "VEC3")}}
    document["nodes"] = [{"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": copies}}]
    assert bounds() == [[1, -2, 0.25], [14, 0, 1.75]]

    primitive["attributes"]["JOINTS_0"] = add([[0] * 4] * 12, "VEC4", 5121)
    primitive["attributes"]["WEIGHTS_0"] = add([[1, 0, 0, 0]] * 12, "VEC4")
    document["skins"] = [{"joints": [1], "inverseBindMatrices": add([np.diag([2, 2, 2, 1])], "MAT4")}]
    document["nodes"] = [{"mesh": 0, "skin": 0, "scale": [9, 9, 9]}, {"translation": [0, 4, 0]}]
    document["scenes"] = [{"nodes": [0, 1]}]
    assert bounds() == [[2, 0, 0.5], [8, 4, 3.5]]


SEEDS = MESHES | CLOUDS | {"grid.binvox": BINVOX}
WORDS = [
    b"-1",
    b"0",
    b"99999999999",
    b"1e999",
    b"nan",
    b"\\",
    b"#",
    b"\n",
    b" ",
    b",",
    b'"',
    b"\xff" * 4,
    b"[]",
    b".",
]


def mutated(content, rng):
    data = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(rng.choice((1, 1, 2, 5))):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        word = rng.choice((rng.randbytes(1), rng.choice(WORDS), data[other : other + 30], b""))
        data[at : at + rng.choice((0, 1, 1, len(word), len(word), 9, 9999))] = word
    return bytes(data)


def assert_sound_or_refused(path):
    try:
        shape = read(path)
    except ShapeError as error:
        assert path.name in str(error)
        return
    if shape.kind == "mesh":
        assert np.isfinite(shape.vertices).all()
        assert np.array_equal(np.unique(shape.faces), np.arange(len(shape.vertices)))
    else:
        assert shape.cells.any() if shape.kind == "voxels" else np.isfinite(shape.points).all()


@pytest.mark.parametrize("name", SEEDS)
def test_a_damaged_file_gives_a_sound_shape_or_a_refusal(tmp_path, name):
    rng = random.Random(name)
    for _ in range(40):
        assert_sound_or_refused(saved(tmp_path, name, mutated(SEEDS[name], rng)))
