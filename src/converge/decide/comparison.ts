import { containsWanted } from '../../compare/contains.js';
import { diff, type ComparePolicy, type DiffEntry } from '../../compare/diff.js';
import { applyEdits } from '../../compare/edits.js';
import {
  decodeFieldDigests,
  createDigestFunction,
  encodeFieldDigests,
  digestFields,
  withStoredDigests,
  type DigestFunction,
  type FieldDigests,
} from '../../compare/field-digests.js';
import { normalize } from '../../compare/normalize.js';
import { FieldOwnership } from '../../compare/ownership.js';
import { patchBetween, type Patch } from '../../compare/patch.js';
import type { Shape } from '../../compare/shape.js';
import type { PathStep } from '../../compare/path-steps.js';
import { at, entries, textAt, withValueAt, type JsonObject } from '../../json/value.js';
import type { KindFacts } from '../../kinds/facts.js';
import { FIELD_MANAGER, type KubeObject, type StringMap } from '../../kube/object.js';
import { PLAIN_NAME_ANNOTATION } from '../names.js';

/** The annotation that holds a digest of each field as vcsync last wanted it. */
export const DIGESTS_ANNOTATION = 'vcsync.io/wanted';

const DIGESTS_PATH = ['metadata', 'annotations', DIGESTS_ANNOTATION];
const MAX_DIGESTS_BYTES = 32 * 1024;
/** The API server's limit on the total size of an object's annotations, minus some room for other writers. */
const ANNOTATION_ROOM_BYTES = 250 * 1024;

/** A wanted object in normalized form, with the digests of its fields. */
export class WantedObject {
  readonly object: KubeObject;
  readonly asWritten: KubeObject;
  readonly digests: FieldDigests;
  readonly digest: DigestFunction;

  constructor(
    manifest: KubeObject,
    readonly shape: Shape,
    readonly facts: KindFacts,
    private readonly digestKey: string,
  ) {
    this.asWritten = withValueAt(facts.toStoredForm?.(manifest) ?? manifest, DIGESTS_PATH, undefined);
    this.object = normalize(this.asWritten, shape) as KubeObject;
    this.digest = createDigestFunction(facts.secretFields ? digestKey : undefined);
    this.digests = digestFields(withoutIdentity(this.object), shape, this.digest);
  }

  /** Normalizes another manifest of the same kind. */
  forManifest(manifest: KubeObject): WantedObject {
    return new WantedObject(manifest, this.shape, this.facts, this.digestKey);
  }

  /** A digest of the whole wanted state. It does not depend on the object's name. */
  get fingerprint(): string {
    const annotations = entries(at(this.digests, 'metadata', 'annotations')).filter(
      ([key]) => key !== PLAIN_NAME_ANNOTATION,
    );
    return this.digest(
      JSON.stringify([withValueAt(this.digests as JsonObject, ['metadata', 'annotations'], undefined), annotations]),
    );
  }

  /** Returns the value of the digests annotation, shortened if needed to fit next to the object's other annotations. */
  encode(digests = this.digests, beside: StringMap | undefined = this.object.metadata.annotations): string {
    const takenBytes = Object.entries(beside ?? {})
      .filter(([key]) => key !== DIGESTS_ANNOTATION)
      .reduce((sum, [key, value]) => sum + Buffer.byteLength(key + value), 0);
    return encodeFieldDigests(digests, Math.min(MAX_DIGESTS_BYTES, ANNOTATION_ROOM_BYTES - takenBytes), this.digest);
  }

  /** Returns the object to create. `kept` is the metadata that other writers added to the object that it replaces. */
  toCreate(kept?: Pick<KubeObject['metadata'], 'labels' | 'annotations'>): KubeObject {
    const { metadata } = this.object;
    const labels = { ...kept?.labels, ...metadata.labels };
    const annotations = { ...kept?.annotations, ...metadata.annotations };
    annotations[DIGESTS_ANNOTATION] = this.encode(this.digests, annotations);
    return { ...this.object, metadata: { ...metadata, labels, annotations } };
  }
}

/** Removes the name, namespace, kind and apiVersion. They are equal on both sides, or differ only by API version. */
function withoutIdentity({
  apiVersion,
  kind,
  metadata: { name, namespace, ...metadata },
  ...rest
}: KubeObject): KubeObject {
  return { ...rest, metadata } as KubeObject;
}

/**
 * Whether the diff can be skipped: vcsync is the only field manager, the stored digests are those of the wanted state,
 * and every wanted value is present.
 */
export function isAsLastWritten(wanted: WantedObject, live: KubeObject): boolean {
  return (
    new FieldOwnership(live.metadata.managedFields).hasNoOtherManager &&
    textAt(live, ...DIGESTS_PATH) === wanted.encode() &&
    containsWanted(live, wanted.object, wanted.shape)
  );
}

/** Whether the live object has stored digests, and they are not those of the wanted state. */
export function wasWrittenForAnotherState(wanted: WantedObject, live: KubeObject): boolean {
  const stored = textAt(live, ...DIGESTS_PATH);
  return stored !== undefined && stored !== wanted.encode(wanted.digests, live.metadata.annotations);
}

/** The differences between a wanted object and a live one. */
export class Comparison {
  readonly differences: readonly DiffEntry[];
  private readonly digestsAreStale: boolean;
  private readonly stored: FieldDigests | undefined;

  /**
   * The digests annotation of an object that is not ours is ignored, because it may have been copied from one of ours.
   */
  constructor(
    readonly wanted: WantedObject,
    readonly live: KubeObject,
    policy: ComparePolicy,
    isOurs: boolean,
  ) {
    const { shape, asWritten, digests, digest, facts } = wanted;
    this.stored = isOurs ? decodeFieldDigests(textAt(live, ...DIGESTS_PATH)) : undefined;
    const managedFields = live.metadata.managedFields?.map((entry) =>
      isOurs || entry.manager !== FIELD_MANAGER ? entry : { ...entry, manager: 'another vcsync' },
    );
    const alias = ([field, ...rest]: readonly PathStep[]): PathStep[] | undefined => {
      const other = typeof field === 'string' ? textAt(facts.aliases, field) : undefined;
      return other === undefined ? undefined : [other, ...rest];
    };
    ({ differences: this.differences, digestsAreStale: this.digestsAreStale } = diff({
      wanted: withoutIdentity(wanted.object),
      live: withoutIdentity(normalize(withValueAt(live, DIGESTS_PATH, undefined), shape) as KubeObject),
      ownership: new FieldOwnership(managedFields),
      stored: this.stored,
      shape,
      asWritten,
      digests,
      digest,
      alias,
      policy,
    }));
  }

  /** Returns the live object with these changes applied. */
  after(changes: readonly DiffEntry[]): KubeObject {
    return applyEdits(this.live, changes) as KubeObject;
  }

  /**
   * Returns the patch that applies `changes`, or undefined if there is nothing to send. The stored digests of the
   * `withheld` differences stay as they are, so that the next comparison still finds those differences.
   */
  patch(changes: readonly DiffEntry[], withheld: readonly DiffEntry[] = []): Patch | undefined {
    if (changes.length === 0 && !this.digestsAreStale) return undefined;
    const next = this.after(changes);
    const text = this.wanted.encode(
      withStoredDigests(this.wanted.digests, this.stored, withheld),
      next.metadata.annotations,
    );
    if (changes.length === 0 && text === textAt(this.live, ...DIGESTS_PATH)) return undefined;
    return patchBetween(this.live, withValueAt(next, DIGESTS_PATH, text));
  }
}
