"""The self-test: the demo, through the real worker."""

from LevelSegLib.selftest import SelfTest

from .logic import TumorVariationalLogic


class TumorVariationalTest(SelfTest):
    def test_demo_finds_the_synthetic_lesion(self) -> None:
        logic = TumorVariationalLogic()
        scans, truth = logic.load_demo().wait()
        outcome = logic.run(scans)

        self.assertEqual(list(outcome.segment_ids), ["Necrosis", "Oedema", "Enhancing tumour"])
        scores = logic.compare(outcome.segmentation, truth).wait()
        self.assertGreater(scores[-1]["dice"], 0.7)
