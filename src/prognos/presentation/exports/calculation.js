// What the model says of a patient. `model`, `compute` and `riskAt` are written before this script.

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/;
const DECIMAL_COMMA = /^[+-]?(0,\d+|\d+,(\d{1,2}|\d{4,}))$/; // 1,500 could be either
const DATE = /^\d{4}-\d\d-\d\d$/, DAY = 86400000;
const MOST_COMBINATIONS = 1200, MOST_GAPS = 40;

function read(field, cell) {
  const text = cell.trim(), lower = text.toLowerCase().replace("−", "-");
  const level = field.codes.find(([name]) => name === cell || name === text);
  if (level) return level[1];
  if (text === "") return NaN;
  if (field.isDate && DATE.test(text)) return Date.parse(text) / DAY;
  if (field.lookAlikes.includes(lower) || field.stems.some((stem) => lower.startsWith(stem))) {
    return model.reading.lookAlike;
  }
  const digits = DECIMAL_COMMA.test(lower) ? lower.replace(",", ".") : lower;
  if (NUMBER.test(digits) && Number.isFinite(Number(digits))) return Number(digits);
  const word = Object.entries(field.words).find(([name]) => name === lower);
  return word ? word[1] : model.reading.other;
}

// Rounded, so that 104 °F is 40 °C exactly and falls on the right side of a cut.
function inModelUnit(value, unit) {
  if (!unit || value === model.reading.other || (unit.factor === 1 && !unit.offset)) return value;
  return Number((value * unit.factor + unit.offset).toPrecision(10));
}

const tries = model.fields.map((field) =>
  field.tries.map(({ value }) => (typeof value === "string" ? read(field, value) : value)));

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

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

function varianceOf(gradient, place = 0) {
  return sum(model.uncertainty.covariances[place].map((row, i) => gradient[i] * sum(row.map((entry, j) => entry * gradient[j]))));
}

function marginOf(variance) {
  return model.z * Math.sqrt(Math.max(variance, 0));
}

// The limits of the risk or, where there are several classes, those of each.
function interval(found) {
  if (!model.uncertainty || found.filled === 1) return null;
  if (model.levels.length) return model.levels.map((_, place) => classInterval(found, place));
  if (model.uncertainty.steps) return incidenceInterval(found);
  const [linear, second] = found.linear, margin = marginOf(linearVariance(found));
  return [-margin, margin].map((change) => riskAt(linear + change, second)).sort((a, b) => a - b);
}

// The second linear predictor is a stratum, a further slope in time or a centre's intercept.
function linearVariance({ linear: [, second], design, secondDesign }) {
  const { centres, varies } = model.uncertainty, gradient = [1, ...design];
  if (varies) return varianceOf([...gradient, ...secondDesign]);
  if (!centres) return varianceOf(gradient, second);
  const { variance = 0, undone = [] } = centres.find(({ intercept }) => intercept === second) ?? {};
  return variance + varianceOf(gradient.map((own, at) => own - (undone[at] ?? 0)));
}

// For a cause-specific model (Benichou and Gail 1990), on log(-log(1 - risk)). Each step of a
// baseline has its size, its variance, and its derivatives by the coefficients or, where the
// causes' errors are correlated, by the independent sources of error that they share.
function incidenceInterval({ linear, design, secondDesign, risk }) {
  const { steps, sources } = model.uncertainty, stratum = linear[2] ?? 0;
  const causes = steps[stratum], ratios = [linear[0], linear[1]].map(Math.exp);
  const bySources = (values, [intercept, ...rows]) => intercept.map((_, source) => sum(rows.map((row, at) => row[source] * values[at])));
  const designs = [design, secondDesign].map((own, cause) => (sources ? bySources(own, sources[cause][stratum]) : own));
  const gradients = designs.map((own) => own.map(() => 0));
  let variance = 0, free = 1, gained = 0;
  const course = causes[0].map(([step], at) => {
    const before = free, spared = Math.max(1 - ratios[0] * step - ratios[1] * causes[1][at][0], 1e-12);
    gained += before * ratios[0] * step;
    free *= spared;
    return { before, spared, gained };
  });
  designs.forEach((values, cause) => causes[cause].forEach(([step, stepVariance, ...slopes], at) => {
    const lost = (gained - course[at].gained) / course[at].spared;
    const byStep = ratios[cause] * (cause ? -lost : course[at].before - lost);
    variance += byStep ** 2 * stepVariance;
    values.forEach((value, place) => (gradients[cause][place] += byStep * (step * value + slopes[place])));
  }));
  if (sources) variance += sum(gradients[0].map((own, source) => (own + gradients[1][source]) ** 2));
  else variance += sum(gradients.map((gradient, cause) => varianceOf([0, ...gradient], cause)));
  const hazard = -Math.log1p(-risk), ratio = Math.exp(marginOf(variance) / (1 - risk) / hazard || 0);
  return [hazard / ratio, hazard * ratio].map((end) => -Math.expm1(-end));
}

// From the derivatives of the logit of one class's risk: by the intercepts, then by the coefficients.
function classInterval(found, place) {
  const risks = model.levels.map(([name]) => found[name]), risk = risks[place];
  const others = sum(risks.filter((_, at) => at !== place));
  const byIntercept = risks.map((own, at) => {
    if (!model.isCumulative) return at === place ? 1 : -own / others;
    const side = at === place ? 1 : at === place + 1 ? -1 : 0;
    return (side * sum(risks.slice(at)) * sum(risks.slice(0, at))) / (risk * others);
  }).slice(1);
  const byLinear = model.isCumulative ? [sum(byIntercept)] : byIntercept;
  const ratio = Math.exp(marginOf(varianceOf([...byIntercept, ...found.design.flatMap((x) => byLinear.map((own) => own * x))])));
  return [risk / (risk + others * ratio), risk / (risk + others / ratio)];
}

// One patient's results, from the text of each input and perhaps its unit.
function calculate(cells, units = []) {
  const given = model.fields.map((field, place) => inModelUnit(read(field, cells[place]), units[place]));
  const found = compute(given), problemPlace = found.problem - 1;
  for (const [name, texts] of Object.entries(model.texts)) found[name] = texts[found[name] - 1] ?? null;
  return { ...found, given, problemPlace, interval: found.problem ? null : interval(found) };
}

// The results with one value changed, or null if the model then has none.
function computeWith(given, place, value) {
  const found = compute(given.map((own, at) => (at === place ? value : own)));
  return Number.isNaN(found.problem) ? found : null;
}

function combinations(places) {
  return places.reduce((made, place) => made.flatMap((own) => tries[place].map((value) => [...own, value])), [[]]);
}

// The values of the gaps that make `measure` least. Each step tries every answer to one gap, or to
// gaps that share a term, and it starts from three patients in case one leads to a dead end.
function least(given, gaps, measure) {
  const size = (places) => places.reduce((count, place) => count * tries[place].length, 1);
  const together = model.together.map((places) => places.filter((place) => gaps.includes(place)));
  const isSmall = size(gaps) <= MOST_COMBINATIONS;
  const steps = isSmall ? [gaps] : [
    ...gaps.map((place) => [place]),
    ...together.filter((places) => places.length > 1 && size(places) <= MOST_COMBINATIONS / 4),
  ];
  const answers = steps.map(combinations);
  let best = { value: Infinity };
  for (const share of isSmall ? [0] : [0.5, 0, 1]) {
    let current = { value: Infinity, given: [...given] }, before;
    for (const place of gaps) current.given[place] = tries[place][Math.round(share * (tries[place].length - 1))];
    do {
      before = current;
      steps.forEach((places, step) => {
        for (const values of answers[step]) {
          const tried = [...current.given];
          places.forEach((place, at) => (tried[place] = values[at]));
          const found = compute(tried), value = measure(found);
          if (value < current.value) current = { value, given: tried, found };
        }
      });
    } while (current !== before);
    if (current.value < best.value) best = current;
  }
  return best;
}

// With values missing: the patients who have the lowest and the highest of each result.
function remaining(given, gaps) {
  if (gaps.length > MOST_GAPS || gaps.some((place) => !tries[place].length)) return null;
  const ends = {};
  for (const name of new Set([model.gives, ...model.alsoGives])) {
    // Classes are flat, so the result that they go by leads the way within one.
    const measure = (found) => found[name] + (name === "risk_class" ? Math.atan((found.points ?? found[model.gives]) / 100) / 4 : 0);
    ends[name] = [1, -1].map((sign) => least(given, gaps, (found) => sign * measure(found)));
    if (!ends[name].every((end) => end.found)) return null;
  }
  return ends;
}

// For each gap: how far it can move the result, and whether it alone would settle the class.
function gapsByWeight(ends, gaps) {
  const weighed = gaps.map((place) => {
    const atEnds = (name) => tries[place].map((value) => ends[name].map((end) => computeWith(end.given, place, value)));
    const results = atEnds(model.gives);
    const swings = [0, 1].map((side) => {
      const values = results.filter((pair) => pair[side]).map((pair) => pair[side][model.gives]);
      return Math.max(...values) - Math.min(...values);
    });
    const classes = ends.risk_class ? atEnds("risk_class").filter(([low, high]) => low && high) : [];
    const settles = classes.length > 0 && classes.every(([low, high]) => low.risk_class === high.risk_class);
    return { place, swing: Math.max(...swings), settles };
  });
  return weighed.sort((a, b) => b.swing - a.swing);
}

// The result less that of the same patient with another answer: the most favourable level or band,
// or else the typical value. So it has the right sign whatever the model, competing risks included.
function effectOf(found, place) {
  const field = model.fields[place], value = found.given[place];
  if (Number.isNaN(value) || field.isOptional) return null;
  const step = 10 ** Math.floor(Math.log10(Math.abs(value) / 2 || 1));
  const middle = field.range.length ? (field.range[0] + field.range[1]) / 2 : value - (field.isCount ? Math.ceil(step) : step);
  const usual = field.typical ?? Number(middle.toPrecision(field.range.length && !field.isDate ? 2 : 10));
  const others = field.isSmooth ? [field.isCount ? Math.round(usual) : usual] : tries[place];
  const compared = others
    .map((other, at) => ({ other, label: field.tries[at]?.label, result: computeWith(found.given, place, other)?.[model.gives] }))
    .filter(({ result }) => result !== undefined)
    .sort((a, b) => a.result - b.result)[0];
  return compared && { ...compared, change: found[model.gives] - compared.result };
}
