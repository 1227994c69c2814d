import { describe, expect, it } from 'vitest';
import { readinessOf } from '../../src/kinds/catalog.js';

/** The conditions are as kube-apiserver 1.34 gives them to a CRD whose short name another has. */
const clashing = (shortNames: string[]) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'gadgets.example.io' },
  spec: { names: { kind: 'Gadget', plural: 'gadgets', shortNames } },
  status: {
    conditions: [
      { type: 'NamesAccepted', status: 'False', reason: 'ShortNamesConflict', message: '"w" is already in use' },
      { type: 'Established', status: 'False', reason: 'NotAccepted', message: 'not all names are accepted' },
    ],
  },
});

describe('a CRD whose names are not accepted', () => {
  it('has failed, and says which name is taken', () => {
    expect(readinessOf(clashing(['g', 'w']))).toEqual({
      is: 'failed',
      reason: 'its names are not accepted: "w" is already in use',
    });
  });

  it('is pending once it asks for other names', () => {
    expect(readinessOf(clashing(['g'])).is).toBe('pending');
  });
});
