import type { JsonObject } from '../json/value.js';
import type { KubeObject, ObjectName, StringMap } from '../kube/object.js';

/** The label that stands for the copy's own create, patch or delete in `Write.after`. */
export const COPY_LABEL = 'its copy';

type WriteAction =
  /** Patches the fields in which `next` differs from `object`. These fields have one owner, so no digest is kept. */
  | {
      readonly do: 'update';
      readonly next: KubeObject;
      readonly subresource?: 'status' | 'resize' | 'ephemeralcontainers';
      readonly fieldManager?: string;
    }
  | { readonly do: 'bind'; readonly nodeName: string; readonly annotations: StringMap }
  | {
      readonly do: 'delete';
      readonly gracePeriodSeconds: number | undefined;
      /** A precondition, for a delete that depends on the object's present state. */
      readonly resourceVersion?: string | undefined;
    }
  | { readonly do: 'requestToken'; readonly serviceAccount: ObjectName; readonly spec: JsonObject };

/** A write to a source or its copy, other than the create, patch or delete that keeps the copy's spec in sync. */
export type Write = WriteAction & {
  readonly on: 'source' | 'copy';
  readonly object: KubeObject;
  /** What it is, for people, such as `its status`. It is unique among one object's writes, and is a stored format. */
  readonly label: string;
  /** It is not sent if a write with one of these labels was refused or held. */
  readonly after?: readonly string[];
  /** Once it is done, the refusals of the writes with these labels are not reported. */
  readonly fallbackFor?: readonly string[];
  /** If it is refused, this write is sent instead, to end the request. The refusal is then not reported. */
  readonly ifRefused?: (message: string) => Write;
  /** It cannot be undone, so the source and the copy are read live first. A delete always needs that. */
  readonly needsLiveRead?: boolean;
  /** It changes nothing that the plan depends on, so the object need not be planned again. */
  readonly keepsPlanValid?: boolean;
  /** It only shows problems to the owner, as an Event does. So it is not listed as a change, and `vcsync plan` leaves it out. */
  readonly isReport?: boolean;
  /** A Warning Event for the source, once the write is done. */
  readonly event?: { readonly reason: string; readonly message: string } | undefined;
};

/** An undefined entry is skipped, so that a list of writes can be written with conditions in it. */
export type Writes = readonly (Write | undefined)[];
