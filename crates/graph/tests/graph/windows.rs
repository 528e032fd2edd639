use crate::{apply, assert_close, counting, graph_of, tensor, vector};
use tensmith_graph::{Coordinates, Interpolation, Padding, Pooling, ResizeTo, Rounding, Transposed, Window};
use tensmith_plan::Tensor;

fn window(stride: i64, dilation: i64, padding: Padding) -> Window {
    Window { strides: vec![stride], dilations: vec![dilation], padding }
}

fn conv(x: &Tensor, weights: &Tensor, window: &Window, groups: i64) -> Tensor {
    apply(x, &[0, 2], |g, x| {
        let weights = g.constant(weights.clone())?;
        g.conv(x, weights, None, window, groups)
    })
}

#[test]
fn convolution_pads_strides_and_dilates() {
    let (x, weights) = (counting(&[1, 1, 5]), tensor(&[1, 1, 2], &[1.0f32, 10.0]));
    let explicit = window(2, 2, Padding::Explicit(vec![[1, 2]]));
    assert_close(&conv(&x, &weights, &explicit, 1), &[1, 1, 3], &[20., 42., 4.]);
    assert_close(&conv(&x, &weights, &window(2, 1, Padding::SameUpper), 1), &[1, 1, 3], &[21., 43., 5.]);
    assert_close(&conv(&x, &weights, &window(2, 1, Padding::SameLower), 1), &[1, 1, 3], &[10., 32., 54.]);
}

#[test]
fn groups_see_only_their_own_channels() {
    let (x, plain) = (counting(&[1, 4, 1]), Window::default());
    assert_close(&conv(&x, &counting(&[4, 2, 1]), &plain, 2), &[1, 4, 1], &[5., 11., 39., 53.]);
    assert_close(&conv(&x, &counting(&[4, 1, 1]), &plain, 4), &[1, 4, 1], &[1., 4., 9., 16.]);
}

#[test]
fn convolution_is_one_contraction_with_the_channel_innermost() {
    let graph = graph_of(&counting(&[1, 2, 4, 4]), &[], |g, x| {
        let weights = g.constant(counting(&[5, 2, 3, 3]))?;
        g.conv(x, weights, None, &Window { padding: Padding::SameUpper, ..Window::default() }, 1)
    });
    let want = "%2 = contract %0[0, i6, i2 + i4 - 1?, i3 + i5 - 1?] %1[i1, i6, i4, i5] over (i4 < 3, i5 < 3, i6 < 2)";
    let text = graph.unwrap().to_string();
    assert!(text.contains(want), "{text}");
}

#[test]
fn transposed_convolution_overlaps_its_taps() {
    let spread = |window: Window| {
        apply(&counting(&[1, 1, 2]), &[2], |g, x| {
            let weights = g.constant(tensor(&[1, 1, 3], &[1.0f32, 10.0, 100.0]))?;
            g.conv_transpose(x, weights, None, &window, 1, &Transposed::default())
        })
    };
    assert_close(&spread(window(2, 1, Padding::SameUpper)), &[1, 1, 4], &[1., 10., 102., 20.]);
    assert_close(&spread(window(3, 2, Padding::Valid)), &[1, 1, 8], &[1., 0., 10., 2., 100., 20., 0., 200.]);
}

#[test]
fn pooling_counts_padding_only_if_asked_and_never_the_overhang() {
    let pool = |pooling, pads| {
        let window = window(3, 1, Padding::Explicit(vec![pads]));
        apply(&tensor(&[1, 1, 4], &[-3.0f32, -6.0, -9.0, -12.0]), &[2], |g, x| g.pool(pooling, x, &[3], &window, true))
    };
    assert_close(&pool(Pooling::AverageWithPadding, [0, 0]), &[1, 1, 2], &[-6., -12.]);
    assert_close(&pool(Pooling::AverageWithPadding, [1, 0]), &[1, 1, 2], &[-3., -10.5]);
    assert_close(&pool(Pooling::Average, [1, 0]), &[1, 1, 2], &[-4.5, -10.5]);
    assert_close(&pool(Pooling::Max, [2, 2]), &[1, 1, 2], &[-3., -6.]);
}

fn resize(x: &Tensor, to: ResizeTo, how: Interpolation, coordinates: Coordinates) -> Tensor {
    apply(x, &[0], |g, x| g.resize(x, &to, how, coordinates))
}

#[test]
fn resized_integers_are_truncated_once() {
    let x = tensor(&[2, 2], &[0u8, 1, 1, 2]);
    let result = resize(&x, ResizeTo::Scales(vec![2.0, 2.0]), Interpolation::Linear, Coordinates::Asymmetric);
    assert_eq!(result, tensor(&[4, 4], &[0u8, 0, 1, 1, 0, 1, 1, 1, 1, 1, 2, 2, 1, 1, 2, 2]));
}

#[test]
fn a_flat_picture_stays_flat_at_any_size() {
    let to = ResizeTo::Sizes(vec![17.into(), 3.into()]);
    let result = resize(&tensor(&[7, 7], &[255u8; 49]), to, Interpolation::Linear, Coordinates::HalfPixel);
    assert_eq!(result, tensor(&[17, 3], &[255u8; 51]));
}

#[test]
fn resize_keeps_the_given_scale_where_the_size_is_rounded() {
    let x = vector(&[0.0f32, 30.0, 60.0, 90.0, 120.0]);
    let result = resize(&x, ResizeTo::Scales(vec![1.5]), Interpolation::Linear, Coordinates::HalfPixel);
    assert_close(&result, &[7], &[0., 15., 35., 55., 75., 95., 115.]);
}

#[test]
fn nearest_breaks_ties_as_told_and_stays_inside() {
    let nearest = |from, to: i64, rounding, coordinates| {
        resize(&counting(&[from]), ResizeTo::Sizes(vec![to.into()]), Interpolation::Nearest(rounding), coordinates)
    };
    assert_close(&nearest(3, 6, Rounding::Floor, Coordinates::HalfPixel), &[6], &[1., 1., 1., 2., 2., 3.]);
    assert_close(&nearest(7, 2, Rounding::HalfUp, Coordinates::Asymmetric), &[2], &[1., 5.]);
    assert_close(&nearest(7, 2, Rounding::HalfDown, Coordinates::Asymmetric), &[2], &[1., 4.]);
}

#[test]
fn cubic_resizing_overshoots_a_step() {
    let (x, cubic) = (vector(&[0.0f32, 0.0, 32.0]), Interpolation::Cubic { a: -0.75 });
    let result = resize(&x, ResizeTo::Sizes(vec![5.into()]), cubic, Coordinates::AlignCorners);
    assert_close(&result, &[5], &[0., -3., 0., 16., 32.]);
}
