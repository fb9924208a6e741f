// Has promptfoo grade stored outputs with a config's own assertions. It is both an extension and a provider.
const fs = require("node:fs");
const { isDeepStrictEqual } = require("node:util");

const stored = JSON.parse(fs.readFileSync(process.env.PFN_OPE_STORED, "utf8"));

// Whether a variable of a test could have had this value in a run. promptfoo runs a list once for each of its items.
function couldBe(own, used) {
  return isDeepStrictEqual(own, used) || (Array.isArray(own) && own.some((item) => isDeepStrictEqual(item, used)));
}

// The one test of the config that a stored result is of, or undefined.
function testOf(result, suite) {
  const own = (test) => Object.entries({ ...suite.defaultTest?.vars, ...test.vars });
  let found = suite.tests.filter((test) => own(test).every(([name, value]) => couldBe(value, result.vars[name])));
  const most = Math.max(...found.map((test) => own(test).length));
  found = found.filter((test) => own(test).length === most);
  if (found.length > 1) found = found.filter((test) => test.description === (result.description ?? undefined));
  return found.every((test) => isDeepStrictEqual(test.assert, found[0].assert)) ? found[0] : undefined;
}

// A stored output has been transformed already, and no other provider or prompt may take its place.
function forReplay({ provider, providers, prompts, providerOutput, options, ...test } = {}) {
  const { transform, postprocess, prefix, suffix, repeat, ...kept } = options ?? {};
  return { ...test, options: kept };
}

module.exports = class Replay {
  id() {
    return "pfn-ope-replay";
  }

  async callApi(_prompt, context) {
    return stored[context.vars.pfnOpeItem].response;
  }

  static beforeAll({ suite }) {
    const tests = stored.flatMap((result, item) => {
      const test = testOf(result, suite);
      if (!test) return [];
      const kept = forReplay(test);
      const options = { ...kept.options, disableVarExpansion: true };
      return [{ ...kept, options, vars: { ...result.vars, pfnOpeItem: item } }];
    });
    return {
      suite: {
        ...suite,
        tests,
        scenarios: undefined,
        defaultTest: forReplay(suite.defaultTest),
        providerPromptMap: undefined,
        prompts: [{ raw: "{{ pfnOpeItem | storedPrompt }}", label: "stored" }], // so its text is no template
        nunjucksFilters: { ...suite.nunjucksFilters, storedPrompt: (item) => stored[item].prompt },
      },
    };
  }
};
