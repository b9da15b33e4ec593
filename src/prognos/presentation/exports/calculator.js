// Reads the form and shows the answer. `model`, `compute` and `riskAt` are written before this script.

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/;
const DECIMAL_COMMA = /^[+-]?(0,\d+|\d+,(\d{1,2}|\d{4,}))$/; // 1,500 could be either
const DATE = /^\d{4}-\d\d-\d\d$/, DAY = 86400000;
const byId = (id) => document.getElementById(id);
const controls = model.fields.map((_, place) => byId(`input-${place}`));

function read(field, cell) {
  const text = cell.trim(), lower = text.toLowerCase();
  const level = field.codes.find(([name]) => name === cell || name === text);
  if (level) return level[1];
  if (text === "") return NaN;
  if (field.isDate && DATE.test(text)) return Date.parse(text) / DAY;
  if (field.lookAlikes.includes(lower) || field.stems.some((stem) => lower.startsWith(stem))) {
    return model.reading.lookAlike;
  }
  const digits = DECIMAL_COMMA.test(lower) ? lower.replace(",", ".") : lower;
  if (NUMBER.test(digits) && Number.isFinite(Number(digits))) return Number(digits);
  const word = Object.entries(model.reading.words).find(([name]) => name === lower);
  return word ? word[1] : model.reading.other;
}

// The risk of the event, given its hazard ratio and that of the competing event.
function incidence(eventRatio, competingRatio, stratum) {
  let risk = 0, free = 1;
  for (const [event, competing] of model.hazards[stratum]) {
    const either = eventRatio * event + competingRatio * competing;
    risk += (free * eventRatio * event) / Math.max(1, either);
    free *= Math.max(0, 1 - either);
  }
  return risk;
}

function marginOf(gradient) {
  let variance = 0;
  model.covariance.forEach((row, i) => row.forEach((entry, j) => (variance += gradient[i] * entry * gradient[j])));
  return model.z * Math.sqrt(Math.max(variance, 0));
}

// The limits of the risk or, where there are several classes, those of each.
function interval(found) {
  if (!model.covariance || found.filled === 1) return null;
  if (model.levels.length) return model.levels.map((_, place) => classInterval(found, place));
  const margin = marginOf([1, ...found.design]);
  return [-margin, margin].map((change) => riskAt(found.linear[0] + change)).sort((a, b) => a - b);
}

// From the derivatives of the logit of one class's risk: by the intercepts, then by the coefficients.
function classInterval(found, place) {
  const risks = model.levels.map(([name]) => found[name]), risk = risks[place];
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const others = sum(risks.filter((_, at) => at !== place));
  const byIntercept = risks.map((own, at) => {
    if (!model.isCumulative) return at === place ? 1 : -own / others;
    const side = at === place ? 1 : at === place + 1 ? -1 : 0;
    return (side * sum(risks.slice(at)) * sum(risks.slice(0, at))) / (risk * others);
  }).slice(1);
  const byLinear = model.isCumulative ? [sum(byIntercept)] : byIntercept;
  const ratio = Math.exp(marginOf([...byIntercept, ...found.design.flatMap((x) => byLinear.map((own) => own * x))]));
  return [risk / (risk + others * ratio), risk / (risk + others / ratio)];
}

// One patient's results, from the text of each input.
function calculate(cells) {
  const given = model.fields.map((field, place) => read(field, cells[place]));
  const found = compute(given);
  for (const [name, texts] of Object.entries(model.texts)) found[name] = texts[found[name] - 1] ?? null;
  return { ...found, given, interval: found.problem ? null : interval(found) };
}

function plain(number) {
  return String(Number(number.toPrecision(4))).replace("-", "−");
}

function dateText(days) {
  return new Date(days * DAY).toISOString().slice(0, 10);
}

function formatted(value) {
  if (model.gives !== "risk" && !model.levels.length) return plain(value);
  if (value > 0 && value < 0.001) return "< 0.1%";
  return value < 1 && value > 0.999 ? "> 99.9%" : `${(100 * value).toFixed(1)}%`;
}

function hint(field, place, found) {
  const value = found.given[place];
  if (controls[place].disabled) return ["Does not apply", false];
  if (found.wasFilled[place] === 1) {
    const used = found.values[place];
    const level = field.choices.find((choice) => read(field, choice) === used);
    return [`Left empty: taken as ${level ?? (field.isDate ? dateText(used) : plain(used))}`, false];
  }
  if (field.choices.length) return [field.isOptional ? "Optional" : "", false];
  if (value === model.reading.other) return ["Enter a number, such as 12.5", true];
  if (value < field.range[0] || value > field.range[1]) {
    return [`Outside the model's range, ${field.rangeText}. Check the value and its unit`, true];
  }
  return [field.isOptional ? "Optional" : field.rangeText, false];
}

function showContributions(found) {
  byId("reasons").hidden = !model.contributions || found.problem !== null;
  if (byId("reasons").hidden) return;
  const { scale, weights, groups } = model.contributions;
  const typical = calculate(model.fields.map((field) => field.typical));
  const relative = scale !== "points" && !typical.problem && typical.filled !== 1;
  const added = (at) => weights[at] * (found.design[at] - (relative ? typical.design[at] : 0));
  const values = groups.map(({ places }) => places.reduce((sum, at) => sum + added(at), 0));
  const largest = Math.max(...values.map(Math.abs)) || 1;
  const reference = relative ? ", against a typical patient of the development data" : "";
  byId("scale").textContent = `In ${scale}${reference}. A bar to the right raises the prediction.`;
  byId("contributions").replaceChildren();
  groups.forEach(({ label }, place) => {
    const value = values[place], width = (50 * Math.abs(value)) / largest;
    const row = byId("contributions").insertRow();
    const heading = row.appendChild(document.createElement("th"));
    Object.assign(heading, { scope: "row", textContent: label });
    const track = Object.assign(row.insertCell(), { className: "track" });
    const bar = track.appendChild(document.createElement("div"));
    bar.className = value < 0 ? "bar lower" : "bar";
    Object.assign(bar.style, { width: `${width}%`, marginLeft: `${value < 0 ? 50 - width : 50}%` });
    const size = Math.abs(value).toFixed(scale === "points" && Number.isInteger(value) ? 0 : 2);
    row.insertCell().textContent = Number(size) ? (value < 0 ? "−" : "+") + size : "0";
  });
}

function problemText(found) {
  const fields = model.fields.filter((_, at) => found.needed[at] === 1 && Number.isNaN(found.values[at]));
  if (!found.problem.endsWith(" is missing")) return `No result: ${found.problem}.`;
  return fields.length > 2
    ? `${fields.length} values are still needed.`
    : `Still needed: ${fields.map((field) => field.label).join("; ")}.`;
}

function showLevels(found) {
  byId("levels").replaceChildren();
  (found ? model.levels : []).forEach(([name, textContent], place) => {
    const row = byId("levels").insertRow(), limits = found.interval?.[place];
    Object.assign(row.appendChild(document.createElement("th")), { scope: "row", textContent });
    row.insertCell().textContent = formatted(found[name]);
    Object.assign(row.insertCell(), { className: "quiet", textContent: limits?.map(formatted).join(" to ") ?? "" });
  });
}

function showAnswer(found) {
  const value = found[model.gives];
  const isBlank = model.fillsIn && found.given.every(Number.isNaN);
  const isShown = found.problem === null && !isBlank;
  const show = (id, text) => (byId(id).textContent = (isShown && text) || "");
  byId("result").textContent = !isShown ? "–" : model.levels.length ? "" : formatted(value);
  byId("result").dataset.value = isShown ? value : "";
  showLevels(isShown && found);
  if (model.levels.length) show("interval", found.interval && "With 95% confidence intervals");
  else show("interval", found.interval && `95% confidence interval ${found.interval.map(formatted).join(" to ")}`);
  show("earlier", Object.entries(model.earlier).map(([name, label]) => `${label}: ${formatted(found[name])}`).join(". "));
  const hasPoints = found.points !== undefined && model.gives !== "points";
  show("class", [
    hasPoints && `Points: ${plain(found.points)}`,
    found.risk_class && `Risk class: ${found.risk_class}`,
  ].filter(Boolean).join(". "));
  show("action", found.action);
  show("caution", [
    found.outside_range === 1 ? "A value is outside the model's range, so this may be far off." : "",
    found.filled === 1 ? "Empty values were filled in by the model's rule." : "",
  ].join(" ").trim());
  byId("problem").textContent = isBlank ? "Enter what is known." : isShown ? "" : problemText(found);
  showContributions(isBlank ? { problem: "" } : found);
}

function update() {
  const entered = calculate(controls.map((control) => control.value));
  controls.forEach((control, at) => (control.disabled = entered.applies[at] === 0 && entered.needed[at] === 0));
  const found = calculate(controls.map((control) => (control.disabled ? "" : control.value)));
  model.fields.forEach((field, place) => {
    const [textContent, isWrong] = hint(field, place, found);
    Object.assign(byId(`input-${place}-hint`), { textContent, className: isWrong ? "warning" : "hint" });
    controls[place].setAttribute("aria-invalid", isWrong);
  });
  showAnswer(found);
}

byId("patient").addEventListener("input", update);
byId("patient").addEventListener("submit", (event) => event.preventDefault());
byId("patient").addEventListener("reset", () => setTimeout(update));
window.addEventListener("pageshow", update);
update();
