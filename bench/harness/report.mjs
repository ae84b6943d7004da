const distinct = (values) => [...new Set(values)];

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export function medianFigure(samples, name, workload, figure) {
  const values = samples.filter((s) => s.name === name && s.workload === workload).map((s) => s.figures[figure]);
  return median(values);
}

export const show = (value) => value?.toLocaleString('en', { maximumFractionDigits: value < 100 ? 2 : 0 }) ?? '';

/** A Markdown table for each workload. */
export function report(samples) {
  const row = (cells) => `| ${cells.join(' | ')} |`;
  const table = (workload) => {
    const own = samples.filter((sample) => sample.workload === workload);
    const figures = Object.keys(own[0].figures);
    const rows = distinct(own.map(({ name }) => name)).map((name) =>
      row([name, ...figures.map((figure) => show(medianFigure(own, name, workload, figure)))]),
    );
    return [row([workload, ...figures]), row(['---', ...figures.map(() => '---:')]), ...rows].join('\n');
  };
  return distinct(samples.map(({ workload }) => workload))
    .map(table)
    .join('\n\n');
}
