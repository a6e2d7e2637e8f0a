def test_a_discovered_class_obeys_a_mark_and_the_others_stay_as_they_were(model, sheet):
    pixels = sheet.pixels
    before = model.detect(pixels)
    wrong = before[0]

    corrected = model.correct([(pixels, wrong, False)])

    assert corrected.counts == model.counts and corrected.parts == model.parts
    after = corrected.detect(pixels)
    assert after.labels.count(wrong.label) < before.labels.count(wrong.label)
    others = {(each.label, each.xyxy) for each in before if each.label != wrong.label}
    assert others and others <= {(each.label, each.xyxy) for each in after}
