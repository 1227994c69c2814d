import type { Outcome } from '../converge/outcome.js';
import { CRDS } from '../converge/site.js';
import { textAt } from '../json/value.js';
import type { Pair } from './pair.js';

/** A custom kind's route and schemas rest on its CRD as it was at the start. This tells when they no longer hold. */
export class Redefinitions {
  private readonly versions = new Map<string, string>();

  constructor(private readonly onOutdated: (() => void) | undefined) {}

  /** Call after each pass, by when the tenant's CRD has followed the host's. */
  note({ flow, key, source }: Pair, { change }: Outcome): void {
    if (flow.route.kind.resource !== CRDS || !source) return;
    const version = JSON.stringify([source.metadata.uid, source.metadata.generation]);
    const isNew = (this.versions.get(key) ?? version) !== version;
    this.versions.set(key, version);
    // The tenant's may have been behind since before the start.
    const hasFollowed = change?.drift === undefined && change?.fields.some((field) => field.startsWith('spec'));
    if (!isNew && !(hasFollowed && change?.action === 'patch')) return;
    for (const site of [flow.from, flow.to]) site.forgetShapes(textAt(source, 'spec', 'group'));
    this.onOutdated?.();
  }
}
