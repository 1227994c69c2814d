import { describe, expect, it } from 'vitest';
import { problem } from '../../src/converge/decide/problems.js';
import { persistentVolumeClaims } from '../../src/mirror/kinds/storage/persistent-volume-claims.js';
import { translatedName } from '../../src/mirror/mapping/names.js';
import { copyOf, edited, NOW, objectOf, summaryOf, toHost, type Given } from './fixtures.js';

const [spec] = toHost(persistentVolumeClaims);
const OURS = 'team.vcsync.io/copy';
const fresh = objectOf('PersistentVolumeClaim', {
  spec: { storageClassName: 'fast', resources: { requests: { storage: '1Gi' } } },
  status: { phase: 'Pending' },
});
const source = edited(fresh, { metadata: { finalizers: [OURS] } });
const copy = copyOf(spec!, source);
const boundCopy = edited(copy, { spec: { volumeName: 'pv-1' }, status: { phase: 'Bound' } });
const bound = edited(source, { metadata: { annotations: { 'vcsync.io/bound': 'true' } } });
const deleted = edited(source, { metadata: { deletionTimestamp: NOW } });

const volumeName = translatedName('team', source.metadata, 'volume');
const withPolicy = (persistentVolumeReclaimPolicy: string) => ({
  liveReads: new Map([
    [`persistentvolumes/${volumeName}`, objectOf('PersistentVolume', { spec: { persistentVolumeReclaimPolicy } })],
  ]),
});
const sourceReadsAs = (live: any) => ({ liveReads: new Map([['persistentvolumeclaims/shop/web', live]]) });
const withVolume = { companion: () => ({ name: volumeName, live: objectOf('PersistentVolume') }) };

describe('the holdsData lifecycle', () => {
  it.each<[what: string, given: Given, expected: unknown[]]>([
    ['adds the finalizer before it creates the copy', { source: fresh }, ['update source: our finalizer']],
    ['creates the copy once the finalizer is there', { source }, ['create copy']],
    ['creates no copy for a PVC of an older view', { source, brake: { createHeldReason: 'set' } }, ['held']],
    ['sends nothing while the copy is pending', { source, copy }, []],
    ['binds nothing before the placeholder volume exists', { source, copy: boundCopy }, []],
    [
      'binds the PVC, and then copies the status',
      { source, copy: boundCopy, cache: withVolume },
      ['update source: its binding', 'update source: its status'],
    ],
    ['makes no second copy for a PVC that was bound', { source: bound }, ['refused']],
    [
      'reports a copy that has lost its volume',
      { source: bound, copy },
      ['update source: the annotation vcsync.io/bound-to', 'refused'],
    ],
    [
      'waits for the watch if the copy has just gone',
      { source, history: { isDeletionUnseen: true } },
      ['wait: its copy has just been deleted'],
    ],
    ['reads the reclaim policy live before a delete', { source: deleted, copy }, ['read PersistentVolume']],
    [
      'deletes the copy before it removes the finalizer',
      { source: deleted, copy, progress: withPolicy('Delete') },
      ['delete copy'],
    ],
    [
      'removes the finalizer once the copy is gone',
      { source: deleted, progress: withPolicy('Delete') },
      ['update source: our finalizer'],
    ],
    [
      'keeps the finalizer while the brake holds the delete',
      { source: deleted, copy, progress: withPolicy('Delete'), brake: { reason: 'set' } },
      ['held'],
    ],
    [
      'marks a retained copy, and keeps it',
      { source: deleted, copy, progress: withPolicy('Retain') },
      ['update copy: its retention', 'update source: our finalizer'],
    ],
    [
      'keeps the finalizer if that mark is refused',
      {
        source: deleted,
        copy,
        progress: {
          ...withPolicy('Retain'),
          refusedOrHeld: new Map([['its retention', problem('refused', '', [], 'no')]]),
        },
      },
      [],
    ],
    [
      'keeps the copy while another finalizer holds the PVC',
      { source: edited(deleted, { metadata: { finalizers: [OURS, 'backup'] } }), copy },
      ['kept'],
    ],
    [
      "keeps an earlier PVC's copy",
      { source: edited(deleted, { metadata: { uid: 'new' } }), copy },
      ['update source: our finalizer'],
    ],
    [
      'keeps the copy of a PVC that goes without our finalizer',
      { source: edited(deleted, { metadata: { finalizers: ['other'] } }), copy },
      [],
    ],
    ['keeps a copy that has no source', { copy, progress: sourceReadsAs(undefined) }, ['kept']],
  ])('%s', (_, given, expected) => {
    expect(summaryOf(spec!, given)).toEqual(expected);
  });

  it('removes the finalizer from a PVC that is no longer selected, and keeps its copy', () => {
    const [selective] = toHost(persistentVolumeClaims, { selector: { matchLabels: { mirrored: 'yes' } } });
    expect(summaryOf(selective!, { copy, progress: sourceReadsAs(source) })).toEqual([
      'update source: our finalizer',
      'kept',
    ]);
  });
});
