// Joins the map, the filter, the legend and the side panel. Names only ever become text nodes.

const MOST_MATCHES = 30;
const byId = (id) => document.getElementById(id);
const { legend, shapes } = JSON.parse(byId("collection").textContent);
const viewer = new Viewer(byId("viewer"));
const map = new ShapeMap(byId("map"), shapes, select);
const chosenGroups = new Set();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function tile(shape, ...lines) {
  const canvas = element("canvas", { width: THUMBNAIL, height: THUMBNAIL });
  tinted(shape).then((bitmap) => canvas.getContext("2d").drawImage(bitmap, 0, 0));
  const captions = [shape.name.split("/").pop().replace(/(.)\.\w+$/, "$1"), ...lines].map((line) => element("span", {}, element("bdi", {}, line)));
  return element("button", { className: "tile", title: shape.name, onclick: () => select(shape) }, canvas, ...captions);
}

function select(shape) {
  byId("name").textContent = shape.name;
  byId("facts").textContent = `${legend[shape.group]} · ${shape.kind} · simplified for the page; drag to turn it`;
  const tiles = shape.neighbours.map((id, rank) => tile(shapes[id], shape.similarities[rank].toFixed(3)));
  byId("neighbours").replaceChildren(...tiles);
  map.select(shape);
  viewer.show(shape);
}

function filter() {
  const plain = (text) => text.normalize().toLowerCase(), wanted = plain(byId("filter").value.trim());
  map.matching = shapes.filter(
    (shape) => plain(shape.name).includes(wanted) && (!chosenGroups.size || chosenGroups.has(shape.group)),
  );
  byId("count").textContent = `${map.matching.length.toLocaleString("en")} of ${shapes.length.toLocaleString("en")}`;
  byId("matches").hidden = !wanted;
  byId("matches").replaceChildren(...map.matching.slice(0, wanted ? MOST_MATCHES : 0).map((shape) => tile(shape)));
  map.redraw();
}

legend.forEach((name, group) => {
  const count = shapes.filter((shape) => shape.group === group).length;
  const parts = [element("i", { style: `background: ${cssColour(group)}` }), name, element("span", { className: "hint" }, ` ${count}`)];
  const button = element("button", { ariaPressed: "false" }, ...parts);
  button.onclick = () => {
    if (!chosenGroups.delete(group)) chosenGroups.add(group);
    button.ariaPressed = chosenGroups.has(group);
    filter();
  };
  byId("legend").append(button);
});
byId("filter").oninput = filter;
byId("closer").onclick = () => map.magnify(1.6);
byId("farther").onclick = () => map.magnify(1 / 1.6);
byId("fit").onclick = () => map.fit();
filter();
select(shapes[0]);
