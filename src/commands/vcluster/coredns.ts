// Converts a whole Corefile to the chart's additions to its own Corefile.
import type { ValuesKey } from './values.js';

/** The chart's main server block has these plugins, and a plugin such as `hosts` can be there only once. */
const CHART_PLUGINS = /^(errors|health|ready|hosts|kubernetes|prometheus|cache|loadbalance|reload|forward \.)(\s|$)/;
/** These need a file that the chart's Pod lacks, or a value that vcluster fills in. */
const NEEDS_VCLUSTER = /^\s*(import|file|auto|vcluster)(\s|$)|\{\{/m;
const MAIN_BLOCK = /^\.(:\d+)?\s*\{/;

/** Splits a Corefile into its server blocks, or the body of a block into its plugins. Undefined if braces do not match. */
function entriesOf(text: string): string[] | undefined {
  const entries: string[][] = [];
  let depth = 0;
  for (const line of text.split('\n').map((one) => one.replace(/(^|\s)#.*/, '').trimEnd())) {
    if (line === '') continue;
    if (depth === 0) entries.push([line.trimStart()]);
    else entries.at(-1)?.push(line);
    depth += line.split('{').length - line.split('}').length;
    if (depth < 0) return undefined;
  }
  return depth === 0 ? entries.map((lines) => lines.join('\n')) : undefined;
}

/** The DNS Service sends every query to port 1053. */
function onChartPort(block: string): string {
  return block.replace(/^[^{]*/, (zones) => zones.replace(/([^\s,:]+)(:\d+)?/g, '$1:1053'));
}

const firstLineOf = (entry: string): string => entry.replace(/\s*\{?\s*(\n[^]*)?$/, '');

/** Converts `controlPlane.coredns.overwriteConfig`. The config has no key for it, so this returns notes with chart values. */
export function corednsNotes(key: ValuesKey): string[] {
  if (!key.isSet) return [];
  const blocks = entriesOf(key.text() ?? '');
  const main = blocks?.find((block) => MAIN_BLOCK.test(block));
  const plugins = entriesOf(main?.slice(main.indexOf('{') + 1, main.lastIndexOf('}')) ?? '');
  if (!blocks || !plugins) {
    key.omit("its braces do not match; put your additions into the chart's dns.extraConfig and dns.extraServerBlocks");
    return [];
  }
  const others = blocks.filter((block) => block !== main);
  const extraConfig = plugins.filter((plugin) => !CHART_PLUGINS.test(plugin) && !NEEDS_VCLUSTER.test(plugin));
  const extraBlocks = others.filter((block) => /^[^(\n:]+(:\d+[^\n]*)?\{/.test(block) && !NEEDS_VCLUSTER.test(block));
  const left = [...plugins, ...others].filter((entry) => !extraConfig.includes(entry) && !extraBlocks.includes(entry));
  if (left.length > 0)
    key.omit(`the chart has its own Corefile, so these parts are left out: ${left.map(firstLineOf).join('; ')}`);
  return Object.entries({ extraConfig, extraServerBlocks: extraBlocks.map(onChartPort) })
    .filter(([, entries]) => entries.length > 0)
    .map(([name, entries]) => `In the chart's values, set dns.${name}: ${JSON.stringify(entries.join('\n'))}`);
}
