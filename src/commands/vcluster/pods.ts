import * as z from 'zod';
import type { JsonObject } from '../../json/value.js';
import type { ValuesKey } from './values.js';

const CONTAINER_LISTS = ['containers', 'initContainers', 'ephemeralContainers'];
const TOLERATION = /^([^=:]*)(?:=([^=:]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$/;
const tolerationSchema = z.string().regex(TOLERATION, { error: 'must be KEY, KEY=VALUE, either with :EFFECT, or *' });

function imagePatches(images: ValuesKey): JsonObject[] {
  return images.children().flatMap((image) => {
    const target = image.text();
    if (target === undefined || target === image.name) return [];
    if (images.at(target).isSet) {
      image.omit(
        'another entry rewrites its target image, and patches would apply both; add it to toHost.pods.patches by hand, after that entry',
      );
      return [];
    }
    const match = `^${image.name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$`;
    const replace = target.replaceAll('$', '$$$$');
    return CONTAINER_LISTS.map((list) => ({ path: `spec.${list}[*].image`, match, replace }));
  });
}

/**
 * Parses a toleration as vcluster does: a bare key tolerates only an empty value, and a key with an effect any value.
 */
function tolerationOf(text: string): JsonObject {
  if (text === '*') return { operator: 'Exists' };
  const [, key, value, effect] = TOLERATION.exec(text) ?? [];
  return { key, operator: effect && value === undefined ? 'Exists' : 'Equal', value, effect };
}

/** Converts vcluster's Pod settings to patches and to parts of `isolation.force`. */
export function podSettings(pods: ValuesKey): { patches: JsonObject[]; force: JsonObject } {
  const priorityClass = pods.at('priorityClassName').text();
  const tolerations = pods
    .at('enforceTolerations')
    .items()
    .flatMap((item) => item.text(tolerationSchema) ?? [])
    .map(tolerationOf);
  const tokens = pods.at('useSecretsForSATokens');
  if (tokens.flag() === false) tokens.omit("a Pod's tokens are always kept in a Secret");
  pods.at('rewriteHosts').omitIfOn('set hostsFileImage to an image with sh, as the chart does by default', true);
  pods
    .at('hybridScheduling')
    .omitIfOn(
      "a Pod cannot choose one of the host's schedulers; to have the tenant's own scheduler choose nodes, set scheduling: tenant",
    );
  return {
    patches: [
      ...imagePatches(pods.at('translateImage')),
      ...(priorityClass ? [{ path: 'spec.priorityClassName', set: priorityClass }] : []),
    ],
    force: {
      tolerations: tolerations.length > 0 ? tolerations : undefined,
      runtimeClassName: pods.at('runtimeClassName').text(),
    },
  };
}
