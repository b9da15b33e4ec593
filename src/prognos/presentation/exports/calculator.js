// Reads the form and shows the answer. calculation.js is written before this script.

const byId = (id) => document.getElementById(id);
const controls = model.fields.map((_, place) => byId(`input-${place}`));
const places = [...model.fields.keys()];
const isRisk = model.gives !== "points" && model.gives !== "mean";
const subject = model.levels.length ? `the risk of ${model.levels.at(-1)[1]}` : isRisk ? "the risk" : "the result";
const MOST_NAMED = 3;
let chosen = new Set(); // the buttons that are down

function cellOf(place) {
  return model.fields[place].hasButtons ? controls[place].querySelector(":checked")?.value ?? "" : controls[place].value;
}

function unitOf(place) {
  return model.fields[place].units[byId(`input-${place}-unit`)?.selectedIndex ?? 0];
}

// Numbers and answers in words

function plain(number, digits = 4) {
  return String(Number(number.toPrecision(digits))).replace("-", "−");
}

function formatted(value, name = model.gives) {
  if (name === "risk_class") return model.texts.risk_class[value - 1];
  if (name === "points" || name === "mean") return plain(value);
  if (value < 0.001) return value ? "< 0.1%" : "0%";
  return value < 1 && value > 0.999 ? "> 99.9%" : `${(100 * value).toFixed(1)}%`;
}

function pointsUnit(points) {
  return model.gives !== "points" ? "" : points === 1 ? " point" : " points";
}

function changeText(change) {
  const size = isRisk ? (100 * Math.abs(change)).toFixed(1) : plain(Math.abs(change), 3);
  return Number(size) ? size : "0";
}

// Values of the model, in the unit that the form shows.
function valuesText(place, ...values) {
  const field = model.fields[place], unit = unitOf(place) ?? { name: "", factor: 1, offset: 0 };
  const written = values.map((value) => {
    if (field.choices.length) return field.choices.find((choice) => read(field, choice.value) === value)?.label ?? plain(value);
    if (field.isDate) return new Date(value * DAY).toISOString().slice(0, 10);
    return plain((value - unit.offset) / unit.factor, unit.factor === 1 ? 6 : 3);
  });
  return `${written.join(" to ")} ${unit.name}`.trim();
}

function bandText(place, label) {
  return `${label} ${model.fields[place].units[0]?.name ?? ""}`.trim();
}

function answerText(found, place) {
  const field = model.fields[place], cell = cellOf(place).trim();
  if (found.wasFilled[place] === 1) return `not known, taken as ${valuesText(place, found.values[place])}`;
  if (cell === "") return "not known";
  return field.choices.length ? valuesText(place, found.given[place]) : `${cell} ${unitOf(place)?.name ?? ""}`.trim();
}

function named(chosen) {
  // A label's bracket explains it, and is there to be read on the form.
  const labels = chosen.map((place) => model.fields[place].label.replace(/(.) \(.*\)$/, "$1"));
  const others = labels.length - MOST_NAMED;
  return labels.slice(0, MOST_NAMED).join("; ") + (others > 0 ? `; and ${others} more` : "");
}

// The form

// Why the model refuses this answer, if it does.
function fault(found, place) {
  const field = model.fields[place], unit = unitOf(place);
  if (!field.choices.length && found.given[place] === model.reading.other) {
    return `${field.label} must be a number, such as ${field.isCount ? "2" : "12.5"}`;
  }
  if (found.impossible[place] === 1) {
    const isConverted = unit !== field.units[0] && !field.limits.includes(null);
    const text = isConverted ? `${field.label} can only be ${valuesText(place, ...field.limits)}` : field.possible;
    return text + (field.units.length > 1 ? ". Check the unit" : "");
  }
  const problem = model.problems[found.problemPlace];
  return problem?.places.includes(place) ? problem.text : "";
}

function hint(found, place, gaps) {
  const field = model.fields[place], value = found.given[place];
  const range = field.range.length ? valuesText(place, ...field.range) : "";
  if (controls[place].disabled) return ["Does not apply", false];
  if (fault(found, place)) return [fault(found, place), true];
  if (found.wasFilled[place] === 1) return [`Left empty: taken as ${valuesText(place, found.values[place])}`, false];
  if (value < field.range[0] || value > field.range[1]) {
    return [`Outside the model's range, ${range}. Check the value and its unit`, true];
  }
  const isSpare = Number.isNaN(value) && !gaps.includes(place);
  return [field.isOptional ? "Optional" : isSpare ? "Not needed for this result" : range && `The model's range: ${range}`, false];
}

// The answer

function show(texts) {
  byId("levels").replaceChildren();
  for (const id of ["result", "interval", "earlier", "class", "action", "caution", "problem"]) {
    byId(id).textContent = texts[id] || (id === "result" ? "–" : "");
  }
}

// For an outcome of several classes: a row for each, in place of one result.
function showLevels(textsOf) {
  if (model.levels.length) byId("result").textContent = byId("interval").textContent = "";
  model.levels.forEach(([name, textContent], place) => {
    const row = byId("levels").insertRow(), [risk, limits] = textsOf(name, place);
    Object.assign(row.appendChild(document.createElement("th")), { scope: "row", textContent });
    row.insertCell().textContent = risk;
    if (limits) Object.assign(row.insertCell(), { className: "quiet", textContent: limits });
    if (limits) byId("interval").textContent = "With 95% confidence intervals";
  });
}

function limitsText(limits) {
  return limits.map((end) => formatted(end)).join(" to ");
}

function classText(points, riskClass) {
  const hasPoints = points !== undefined && model.gives !== "points";
  return [hasPoints && `Points: ${points}`, riskClass && `Risk class: ${riskClass.replaceAll("_", " ")}`].filter(Boolean).join(". ");
}

function cautionText(found) {
  const outside = places.some((place) => {
    const [low, high] = model.fields[place].range;
    return found.given[place] < low || found.given[place] > high;
  });
  return [
    outside || found.outside_range === 1 ? "A value is outside the model's range, so this may be far off." : "",
    found.filled === 1 ? "Empty values were filled in by the model's rule." : "",
  ].join(" ").trim();
}

function showResult(found) {
  show({
    result: formatted(found[model.gives]),
    interval: found.interval && !model.levels.length && `95% confidence interval ${limitsText(found.interval)}`,
    earlier: Object.entries(model.earlier).map(([name, label]) => `${label}: ${formatted(found[name], name)}`).join("\n"),
    class: classText(found.points === undefined ? undefined : plain(found.points), found.risk_class),
    action: found.action,
    caution: cautionText(found),
  });
  showLevels((name, place) => [formatted(found[name]), found.interval && limitsText(found.interval[place])]);
  byId("result").dataset.value = found[model.gives];
}

function showRemaining(found, gaps) {
  const ends = remaining(found.given, gaps);
  if (!ends) return show({ problem: `Still needed: ${named(gaps)}.` });
  const span = (name, joint = " to ") => ends[name] && [...new Set(ends[name].map((end) => formatted(end.found[name], name)))].join(joint);
  const [lowest, highest] = ends.risk_class?.map((end) => end.found.risk_class) ?? [];
  const isSettled = lowest !== undefined && lowest === highest;
  const weighed = gapsByWeight(ends, gaps);
  const isBounded = gaps.some((place) => model.fields[place].isSmooth && model.fields[place].range.length);
  const whatever = `, whatever is missing${isBounded ? " (within the model's range)" : ""}`;
  show({
    result: span(model.gives),
    class: classText(span("points"), ends.risk_class && (isSettled ? span("risk_class") + whatever : `between ${span("risk_class", " and ")}`)),
    action: isSettled && model.texts.action?.[lowest - 1],
    caution: cautionText(found),
    problem: `${isSettled ? "Missing" : "Still needed"}: ${named(weighed.map(({ place }) => place))}.`,
  });
  showLevels((name) => [span(name)]);
  byId("result").className = "range";
  const lines = gaps.length === 1 && !model.fields[gaps[0]].isSmooth
    ? linesOfOneGap(found, gaps[0])
    : weighed.map((gap) => lineOfGap(gap, isSettled));
  if (isBounded) lines.push("A missing measurement is taken to lie within the model's range.");
  byId("settling").replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  byId("unknown").hidden = false;
}

function lineOfGap({ place, swing, settles }, isSettled) {
  const unit = isRisk ? " percentage points" : pointsUnit(swing);
  const moves = `${named([place])}: can move ${subject} by ${changeText(swing)}${unit}`;
  return moves + (settles && !isSettled ? ", and would settle the class." : ".");
}

function linesOfOneGap(found, place) {
  const lines = model.fields[place].tries.map(({ label }, at) => {
    const other = computeWith(found.given, place, tries[place][at]);
    const results = other && [
      formatted(other[model.gives]),
      classText(other.points === undefined ? undefined : plain(other.points), other.risk_class && formatted(other.risk_class, "risk_class")),
    ];
    return results && `If it is ${bandText(place, label)}, ${subject} is ${results[0]}${pointsUnit(other.points)}. ${results[1]}`.trim();
  });
  return [`${named([place])}.`, ...new Set(lines.filter(Boolean))];
}

// What each answer does

function pointRows(found) {
  return model.items.map((own, at) => ({
    label: own.map((place) => named([place])).join("; ") || "Starting points",
    detail: own.filter((place) => !controls[place].disabled).map((place) => answerText(found, place)).join("; "),
    change: found.items[at],
    size: plain(Math.abs(found.items[at])),
  }));
}

function effectRows(found) {
  return places.flatMap((place) => {
    const effect = effectOf(found, place);
    if (!effect) return [];
    const other = model.fields[place].isSmooth ? valuesText(place, effect.other) : bandText(place, effect.label);
    const against = effect.change ? `, against ${other}` : model.fields[place].isSmooth ? "" : ", the lowest";
    return { label: named([place]), detail: answerText(found, place) + against, change: effect.change, size: changeText(effect.change) };
  });
}

function showReasons(rows) {
  const changes = rows.map(({ change }) => change || 0);
  const lowest = Math.min(0, ...changes), width = Math.max(0, ...changes) - lowest || 1;
  const percent = (amount) => `${(100 * amount) / width}%`;
  byId("reasons").hidden = !rows.length;
  byId("reasons").style.setProperty("--zero", percent(-lowest));
  byId("scale").textContent = model.items ? "" : `What each adds to ${subject} for this patient${isRisk ? ", in percentage points" : ""}, with the other answers as they are. These do not add up, and are not the effects of treatment.`;
  byId("contributions").replaceChildren();
  for (const { label, detail, change, size } of rows) {
    const row = byId("contributions").insertRow();
    const heading = row.appendChild(Object.assign(document.createElement("th"), { scope: "row", textContent: `${label} ` }));
    heading.appendChild(document.createElement("small")).textContent = detail;
    const bar = Object.assign(row.insertCell(), { className: "track" }).appendChild(document.createElement("div"));
    bar.className = change < 0 ? "bar lower" : "bar";
    Object.assign(bar.style, { width: percent(Math.abs(change) || 0), marginLeft: percent(Math.min(change || 0, 0) - lowest) });
    row.insertCell().textContent = Number.isNaN(change) ? "?" : size === "0" ? "0" : (change < 0 ? "−" : "+") + size;
  }
}

// The summary to copy or print

function showSummary(found) {
  byId("answers").replaceChildren();
  for (const place of places.filter((own) => !controls[own].disabled)) {
    const row = byId("answers").insertRow();
    row.appendChild(document.createElement("th")).textContent = model.fields[place].label;
    row.insertCell().textContent = answerText(found, place);
  }
  stamp();
}

function stamp() {
  const now = new Date(), local = new Date(now - now.getTimezoneOffset() * 60000).toISOString();
  byId("dated").textContent = `Calculated on ${local.slice(0, 10)} at ${local.slice(11, 16)}.`;
}

function summaryText() {
  stamp();
  const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
  const purposes = texts("#purpose dd");
  return [
    ...texts("h1"),
    ...texts("#purpose dt").map((heading, at) => `${heading}: ${purposes[at]}`),
    ...[...byId("answers").rows].map((row) => `- ${row.cells[0].textContent}: ${row.cells[1].textContent}`),
    `${byId("heading").textContent}: ${byId("result").textContent}`,
    ...[...byId("levels").rows].map((row) => [...row.cells].map((cell) => cell.textContent).join("  ")),
    ...texts("#answer p:not(.headline), #dated"),
  ].filter(Boolean).join("\n");
}

// The newer clipboard interface is closed to pages that an intranet serves by plain http.
function copy() {
  const put = (event) => {
    event.clipboardData.setData("text/plain", summaryText());
    event.preventDefault();
  };
  document.addEventListener("copy", put);
  byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Cannot copy here";
  document.removeEventListener("copy", put);
}

function update() {
  const units = places.map(unitOf), entered = calculate(places.map(cellOf), units);
  controls.forEach((control, at) => (control.disabled = entered.applies[at] === 0 && entered.needed[at] === 0));
  const found = calculate(places.map((place) => (controls[place].disabled ? "" : cellOf(place))), units);
  const faults = new Set(places.map((place) => fault(found, place)).filter(Boolean));
  const isBlank = places.length > 0 && found.given.every(Number.isNaN);
  const gaps = places.filter((at) => isBlank || (found.needed[at] === 1 && Number.isNaN(found.values[at])));
  const isIncomplete = !isBlank && !faults.size && Boolean(found.problem?.endsWith(" is missing"));
  const isComplete = !isBlank && !found.problem;
  for (const place of places) {
    const [textContent, isWrong] = hint(found, place, faults.size ? places : gaps);
    Object.assign(byId(`input-${place}-hint`), { textContent, className: isWrong ? "warning" : "hint" });
    controls[place].setAttribute("aria-invalid", isWrong);
  }
  chosen = new Set(document.querySelectorAll("input:checked"));
  byId("unknown").hidden = true;
  byId("result").className = byId("result").dataset.value = "";
  byId("copy").textContent = "Copy";
  if (isComplete) showResult(found);
  else if (isIncomplete) showRemaining(found, gaps);
  else if (isBlank) show({ problem: "Enter what is known." });
  else show({ caution: `No result: ${[...faults].join("; ") || found.problem}.` });
  showReasons(model.items ? (isComplete || isIncomplete ? pointRows(found) : []) : isComplete ? effectRows(found) : []);
  showSummary(found);
}

// A ward keeps its laboratory's units from one patient to the next.
function clear() {
  const units = [...document.querySelectorAll("select.unit")].map((select) => [select, select.value]);
  byId("patient").reset();
  for (const [select, value] of units) select.value = value;
  update();
  scrollTo(0, 0);
}

byId("patient").addEventListener("click", ({ target }) => {
  if (target.matches(".sign")) {
    const input = byId(target.dataset.for);
    input.value = input.value.startsWith("-") ? input.value.slice(1) : `-${input.value}`;
    input.focus();
    update();
  } else if (chosen.has(target)) { // a second press makes an answer unknown again
    target.checked = false;
    update();
  }
});
byId("patient").addEventListener("input", update);
byId("patient").addEventListener("submit", (event) => event.preventDefault());
byId("copy").addEventListener("click", copy);
byId("print").addEventListener("click", () => print());
byId("clear").addEventListener("click", clear);
window.addEventListener("beforeprint", stamp);
window.addEventListener("pageshow", update);
update();
